"""from_keras, on Keras 3 with its PyTorch back end. `tools/dev tf-keras` runs this on tf_keras."""

import importlib
import os
import pickle
import sys
from unittest import mock

import numpy as np
import pytest

import rnnc
from harness import assert_close
from harness import rnnc as command
from models import noise
from rnnc._keras_graph import flatten, to_numpy

PACKAGE = os.environ.get("RNNC_TEST_KERAS", "keras")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Layer '.*mask")


@pytest.fixture(scope="module")
def keras():
    with pytest.MonkeyPatch.context() as patch:
        if PACKAGE == "keras":
            patch.setenv("KERAS_BACKEND", "torch")
            patch.setitem(sys.modules, "tensorflow", None)  # As if it were not installed.
        yield importlib.import_module(PACKAGE)


def train(model):
    """Keras starts biases at 0 and scales at 1, which would hide mistakes."""
    random = np.random.default_rng(0)
    for weight in model.weights:
        if "float" in str(weight.dtype) and "rnn_state" not in weight.name:
            values = random.uniform(-0.7, 0.7, weight.shape).astype(np.float32)
            weight.assign(abs(values) + 0.1 if "variance" in weight.name else values)
    return model


def stack(keras, shape, *layers, **keywords):
    return train(keras.Sequential([keras.Input(shape, name="x", **keywords), *layers]))


def padded(*shape):
    """Steps of zeros at the start, in the middle and at the end."""
    x = noise(*shape)
    x[0, :2] = x[0, 4] = x[1, -3:] = 0
    return x


def assert_same(model, compiled, *inputs):
    names = [x.name for x in compiled.get_inputs()]
    actual = compiled.run(None, dict(zip(names, inputs, strict=True)))
    expected = flatten(model(list(inputs) if inputs[1:] else inputs[0]))
    assert_close(dict(enumerate(actual)), dict(enumerate(map(to_numpy, expected))), 2e-5)


def masked_tagger(keras, k):
    inner = k.GRU(3, return_sequences=True, reset_after=False, recurrent_activation="hard_sigmoid")
    return [
        k.Masking(),
        k.Bidirectional(k.LSTM(4, return_sequences=True)),
        k.LayerNormalization(),
        k.Bidirectional(inner, merge_mode="ave"),
        k.SimpleRNN(3, return_sequences=True, activation="relu", go_backwards=True),
        k.TimeDistributed(k.Dense(2, activation="softmax")),
    ]


def masked_classifier(keras, k):
    return [
        k.Masking(),
        k.Dropout(0.5),
        k.GRU(4, return_sequences=True, use_bias=False),
        k.GlobalAveragePooling1D(),
        k.RepeatVector(3),
        k.RNN(k.LSTMCell(2, activation="softsign"), go_backwards=True),
        keras.Sequential([k.Dense(3, activation="gelu"), k.PReLU()]),
    ]


def convolutions(keras, k):
    return [
        k.Normalization(mean=[1, -2, 3], variance=[4, 0.5, 9]),
        k.Conv1D(4, 3, padding="causal", dilation_rate=2, activation="swish"),
        k.BatchNormalization(),
        k.ReLU(max_value=0.8, negative_slope=0.1, threshold=0.2),
        k.Conv1D(4, 4, padding="same", strides=2, groups=2),
        k.LeakyReLU(0.3),
        k.UpSampling1D(2),
        k.ZeroPadding1D((2, 1)),
        k.SeparableConv1D(3, 2, padding="same", depth_multiplier=2),
        k.Cropping1D((1, 0)),
        k.MaxPooling1D(2),
        k.DepthwiseConv1D(2, activation="elu"),
        k.Rescaling(2, -1),
        k.GlobalMaxPooling1D(),
    ]


def frames(keras, k):
    return [
        k.Reshape((-1, 3, 1)),
        k.Conv2D(2, (2, 2), padding="same"),
        k.TimeDistributed(k.AveragePooling1D(2, strides=1)),
        k.Permute((1, 3, 2)),
        k.TimeDistributed(k.Flatten()),
        k.GRU(3),
    ]


def decoder(keras, k):
    return [
        k.Conv1DTranspose(2, 4, strides=2, padding="same", activation="tanh"),
        k.Conv1DTranspose(4, 2, strides=3),
        k.Reshape((-1, 2, 2)),
        k.ZeroPadding2D(((1, 0), (0, 2))),
        k.Conv2DTranspose(1, (3, 2), strides=(2, 1), padding="same"),
    ]


@pytest.mark.parametrize("make", [masked_tagger, masked_classifier, convolutions, frames, decoder])
def test_layers(keras, make):
    model = stack(keras, (None, 3), *make(keras, keras.layers))
    compiled = rnnc.from_keras(model)
    assert compiled.get_inputs()[0].shape == ["batch", "time", 3]
    assert_same(model, compiled, padded(2, 11, 3))


def test_encoder_and_decoder_from_a_file(keras, tmp_path):
    k = keras.layers
    source = keras.Input((None,), dtype="int32", name="source")
    target = keras.Input((None, 2), name="target")
    words = k.Embedding(9, 4, mask_zero=True)(source)
    words = k.Concatenate()([words, k.Multiply()([words, k.Dense(4)(words)])])
    memory, h, c = k.LSTM(4, return_sequences=True, return_state=True)(words)
    decoder = k.LSTM(4, return_sequences=True, return_state=True, name="decoder")
    rows, *states = decoder(k.Masking()(target), initial_state=[h, c])
    scores = k.Activation("softmax")(k.Dot(2)([rows, memory]))
    y = k.Add(name="y")([k.Dot((2, 1))([scores, memory]), h])
    model = train(keras.Model([source, target], [y, *states, rows[:, -1, 1:] * 2 - 1]))
    model.save(tmp_path / "m.keras")

    compiled = rnnc.from_keras(tmp_path / "m.keras")
    assert [x.name for x in compiled.get_outputs()][:3] == ["y", "decoder", "decoder_1"]
    assert_same(model, compiled, np.int32([[3, 0, 8, 0], [0, 1, 2, 5]]), padded(2, 6, 2))


def test_attention(keras):
    k, x = keras.layers, keras.Input((None, 3))
    plain, masked = k.Dense(4)(x), k.Dense(4)(k.Masking()(x))
    other = k.Dense(4)(x)
    outputs = [
        k.GlobalAveragePooling1D()(k.Attention(use_scale=True)([masked, masked])),
        k.Attention(score_mode="concat")([plain, other, plain], use_causal_mask=True),
        *k.AdditiveAttention()([plain, masked], return_attention_scores=True),
        k.MultiHeadAttention(2, 3, value_dim=5)(plain, x, use_causal_mask=True),
        *k.MultiHeadAttention(2, 3, use_bias=False)(x, plain, other, return_attention_scores=True),
    ]
    model = train(keras.Model(x, outputs))
    assert_same(model, rnnc.from_keras(model), padded(2, 11, 3))
    with pytest.raises(rnnc.ExportError, match="has masked inputs"):
        rnnc.from_keras(keras.Model(x, k.MultiHeadAttention(2, 3)(masked, masked)))


def test_stateful_layers_keep_their_state(keras):
    k = keras.layers
    layers = [k.LSTM(4, return_sequences=True, stateful=True, name="a"), k.GRU(2, stateful=True)]
    model, x = stack(keras, (None, 3), *layers, batch_size=2), noise(2, 9, 3)
    first = to_numpy(model(x[:, :4]))
    stream = pickle.loads(pickle.dumps(rnnc.from_keras(model))).stream()
    assert {"a_h", "a_c"} < stream.state.keys()
    # The model has its state from the first call still.
    expected = {0: first, 1: to_numpy(model(x[:, 4:]))}
    actual = [stream.run(None, {"x": part})[0] for part in (x[:, :4], x[:, 4:])]
    assert_close(dict(enumerate(actual)), expected)


@pytest.mark.parametrize(("stateful", "size"), [(True, 1), (True, 6), (False, 1)])
def test_dim_chooses_another_batch_size(keras, stateful, size):
    def build(batch_size):
        k = keras.layers
        lstm = k.LSTM(4, return_sequences=True, stateful=stateful)
        return stack(keras, (None, 3), lstm, k.Dense(2), batch_size=batch_size)

    trained, twin = build(4), build(size)  # They get the same weights.
    for examples in (None, [noise(4, 5, 3)]):
        model = rnnc.from_keras(trained, dim={"batch": size}, check_inputs=examples)
    runner = model.stream() if stateful else model
    for x in np.split(noise(size, 6, 3), 2, axis=1):
        assert_close({"y": runner.run(None, {"x": x})[0]}, {"y": to_numpy(twin(x))})


def test_wrong_names_are_counted(keras):
    model = stack(keras, (3,), keras.layers.Dense(2))
    with pytest.raises(rnnc.ExportError, match="the model returns 1 tensor, and you gave 2 names"):
        rnnc.from_keras(model, output_names=["a", "b"])


def test_h5_file_as_a_stream(keras, tmp_path):
    k = keras.layers
    normalize = k.Normalization()
    layers = [normalize, k.Conv1D(4, 3, padding="causal"), k.LSTM(4, return_sequences=True)]
    model, x = stack(keras, (20, 3), *layers), 1000 + 50 * noise(1, 20, 3)
    normalize.adapt(x)
    model.save(tmp_path / "m.h5")
    assert "rnnc.from_keras" in command("compile", tmp_path / "m.h5", status=1).stderr

    compiled = rnnc.from_keras(
        str(tmp_path / "m.h5"),
        output_names=["y"],
        sample_rate=100,
        onnx_path=tmp_path / "m.onnx",
        stream={"x": 1},
        dim={"batch": 1},
    )
    assert compiled.manifest["sample_rate"] == 100
    stream = compiled.stream()
    parts = [stream.run(["y"], {"x": part})[0] for part in np.split(x, [1, 8], 1)]
    assert_close({"y": np.hstack(parts)}, {"y": to_numpy(model(x))}, 2e-5)
    command("verify", tmp_path / "m.onnx")


def test_mixed_precision_becomes_float32(keras):
    model = stack(keras, (5, 3), keras.layers.GRU(4, dtype="mixed_float16"))
    assert rnnc.from_keras(model).get_outputs()[0].dtype == np.float32


def test_gru_runs_in_integers_without_an_fpu(keras, tmp_path):
    model = stack(keras, (5, 8), keras.layers.GRU(16), batch_size=1)
    rnnc.from_keras(model, onnx_path=tmp_path / "m.onnx")
    flags = ["--target=cortex-m0plus", "--weights=int8", "--emit=plan"]
    assert "in fixed point" in command("compile", tmp_path / "m.onnx", *flags).stdout


def test_a_difference_is_found(keras):
    model = stack(keras, (None, 2), keras.layers.Masking(7), keras.layers.GRU(2, name="gru"))
    # Only a masked step shows this mistake.
    wrong = mock.patch.dict(
        "rnnc._keras_layers.MASK_LAYERS", Masking=lambda g, layer, x: mask(g, x)
    )

    def mask(g, x):
        g.expect(x).mask_value = 7
        return x

    with wrong, pytest.raises(rnnc.ExportError, match=r"differs from Keras: .* 'gru'\["):
        rnnc.from_keras(model)


def test_refusals(keras, tmp_path):
    k = keras.layers

    class Twice(k.Dense):
        def call(self, x):
            return 2 * super().call(x)

    class Whole(keras.Model):
        pass

    def refuse(model, words, **options):
        with pytest.raises(rnnc.ExportError, match=words):
            rnnc.from_keras(model, **options)

    refuse(stack(keras, (2,), Twice(2, name="a")), "Twice 'a' is not supported")
    refuse(stack(keras, (2,), k.Dense(2, activation=lambda x: x)), "has the activation .*lambda")
    refuse(stack(keras, (4, 2), k.RNN([k.GRUCell(2)] * 2)), "the cell StackedRNNCells")
    refuse(Whole(), "Whole is a subclass")
    refuse(keras.Sequential([k.Dense(2)]), "no input yet")
    model = stack(keras, (2,), k.Dense(2))
    refuse(model, "'x' names an input and an output", output_names=["x"])
    refuse(model, r"Keras fails on inputs of shape \[1, 3\]", check_inputs=[noise(1, 3)])

    model.save_weights(tmp_path / "m.weights.h5")
    refuse(tmp_path / "m.weights.h5", "weights but no layers")
    stack(keras, (2,), k.Lambda(lambda x: x)).save(tmp_path / "m.keras")
    refuse(tmp_path / "m.keras", "has a Lambda layer")
    (tmp_path / "m.keras").write_bytes((tmp_path / "m.keras").read_bytes()[:500])
    refuse(tmp_path / "m.keras", "cannot be read")
    with pytest.raises(TypeError, match="from_keras"):
        rnnc.compile(model)


def test_file_of_another_keras(tmp_path, keras):
    import h5py

    version, package = ("2.2.4", "tf_keras") if PACKAGE == "keras" else ("3.0.0", "--upgrade keras")
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file.attrs.update(keras_version=version, model_config="{}")
    lacking = mock.patch("importlib.util.find_spec", lambda name: name == "onnx" or name == PACKAGE)
    with lacking, pytest.raises(rnnc.ExportError, match=f"{version}: pip install {package}"):
        rnnc.from_keras(tmp_path / "m.h5")


def test_a_translation_that_does_not_stream_is_kept(keras, tmp_path):
    model = stack(keras, (None, 2), keras.layers.Bidirectional(keras.layers.GRU(2)))
    path = tmp_path / "both.onnx"
    with pytest.raises(rnnc.CompileError, match=r"(?s)future.*kept in .*both\.onnx"):
        rnnc.from_keras(model, input_names=["x"], stream={"x": 1}, dim={"batch": 1}, onnx_path=path)
    assert rnnc.compile(path).get_inputs()[0].name == "x"
