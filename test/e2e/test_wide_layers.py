"""--weights LAYER=TYPE, which keeps named layers wider than the rest."""

import json
import re

import numpy as np
import pytest

from audio_files import KINDS, Dice
from harness import FIXED_TARGET, Library, assert_close, reference, rnnc, run_on
from models import from_text, name_nodes, noise, weights
from tflite_models import Lstm, Maker

INT8 = ("--weights", "int8")
LAYERS = ["table", "conv", "cell", "head"]
INPUTS = {"tokens": np.arange(6).reshape(6, 1) * 7 % 11}


def save_stack(path, seed=0):
    """Write a table, a convolution, a GRU and a dense head, which are named as in LAYERS."""
    text = """
    stack (int64[time, 1] tokens) => (float[time, 1, 1, 10] scores) {
      words = Gather(T, tokens)
      signal = Transpose<perm = [1, 2, 0]>(words)
      mixed = Conv<pads = [2, 0]>(signal, K)
      frames = Transpose<perm = [2, 0, 1]>(mixed)
      y = GRU<hidden_size = 24, linear_before_reset = 1>(frames, W, R)
      product = MatMul(y, V)
      scores = Add(product, b)
    }"""
    shapes = {"T": (11, 16), "K": (32, 16, 3), "W": (1, 72, 32), "R": (1, 72, 24), "V": (24, 10)}
    tensors = {name: weights(*shape, seed=seed) for name, shape in shapes.items()}
    from_text(path, text, **tensors, b=weights(10))
    return name_nodes(path, words="table", mixed="conv", y="cell", product="head")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    return save_stack(tmp_path_factory.mktemp("stack") / "stack.onnx")


def keep(*layers, kind="f32"):
    return [word for layer in layers for word in ("--weights", f"{layer}={kind}")]


def plan(model, *flags):
    return rnnc("compile", model, *FIXED_TARGET, *flags, "--emit", "plan").stdout


def measure(model, *flags):
    """The largest error on random inputs."""
    report = json.loads(rnnc("verify", model, *flags, "--json", "--trials", 1).stdout)
    return report["sets"][0]["worst"]["error"]


@pytest.mark.parametrize("layer", LAYERS)
def test_each_layer_is_narrow_unless_it_is_named(stack, layer):
    others = keep(*(other for other in LAYERS if other != layer))
    narrow = measure(stack, *INT8, *others)
    half = measure(stack, *INT8, *others, *keep(layer, kind="f16"))
    assert 1e-6 < half < narrow / 4


@pytest.mark.parametrize(
    ("target", "kind"),
    [
        ("native", "int8"),
        ("native", "f16"),
        ("cortex-m0plus", "int8"),
        ("wasm32", "int8"),
        ("sm_80,emulated", "f16"),
    ],
)
def test_a_model_whose_layers_are_all_named_is_exact(stack, target, kind, tmp_path):
    results = run_on(target, stack, tmp_path, INPUTS, "--weights", kind, *keep(*LAYERS))
    assert_close(results, reference(stack, INPUTS))


@pytest.mark.parametrize("target", ["native", "cortex-m0plus", "cortex-m4", "wasm32"])
def test_one_sum_may_have_terms_of_all_three_types(target, tmp_path):
    text = """mix (float[3, 16] x) => (float[3, 9] y) {
      a = MatMul(x, A) b = MatMul(x, B) c = MatMul(x, C) d = Add(a, b) e = Add(d, c) y = Tanh(e)
    }"""
    sizes = {"A": 1e-3, "B": 0.03, "C": 1}
    tensors = {name: weights(16, 9, seed=ord(name)) * np.float32(sizes[name]) for name in sizes}
    model = from_text(tmp_path / "mix.onnx", text, **tensors)
    flags = [*INT8, *keep("b", kind="f16"), *keep("c")]
    assert 1e-6 < measure(model, "--target", target, *flags) < 1e-4


def test_streams_and_batches_of_them(stack, tmp_path):
    stream = ["--stream", "tokens=0"]
    assert measure(stack, *stream, *INT8, *keep(*LAYERS)) < 1e-5
    assert "quantize " in plan(stack, *stream, "--step-batch", *INT8).split("For many streams")[1]
    assert "quantize " not in plan(stack, *stream, "--step-batch", *INT8, *keep(*LAYERS))


def test_the_manifest_records_the_flags_and_blobs_follow_it(stack, tmp_path):
    flags = [*INT8, *keep("table", "conv", "cell"), *keep("head", kind="f16")]
    library = Library(stack, tmp_path, *flags, "--external-weights")
    assert library.manifest["weights"] == "int8"
    assert library.manifest["layer_weights"] == dict.fromkeys(LAYERS, "f32") | {"head": "f16"}
    retrained, blob = save_stack(tmp_path / "retrained.onnx", seed=1), tmp_path / "new.weights"
    rnnc("weights", retrained, "--for", tmp_path / "net.json", "-o", blob)
    library.weights = np.fromfile(blob, np.uint8)
    assert_close(library(INPUTS), reference(retrained, INPUTS), 2e-4)

    narrow = Library(stack, tmp_path / "narrow", *INT8, *keep("table"), "--external-weights")
    upgrade = [
        "--upgrade",
        blob,
        "--from",
        tmp_path / "net.json",
        "-o",
        tmp_path / "narrow.weights",
    ]
    rnnc("weights", stack, "--for", narrow.folder / "net.json", *upgrade)
    narrow.weights = np.fromfile(tmp_path / "narrow.weights", np.uint8)
    assert narrow.weights.size < library.weights.size * 0.6
    assert_close(narrow(INPUTS), reference(retrained, INPUTS), 2e-2)


def test_a_layer_answers_to_its_printed_name(stack):
    short = plan(stack, *INT8, *keep("head"))
    assert short != plan(stack, *INT8)
    assert short == plan(stack, *INT8, *keep("MatMul 'head'"))


def save_pair(path, **names):
    text = (
        "pair (float[2, 16] x) => (float[2, 9] y) { h = MatMul(x, A) t = Tanh(h) y = Gemm(t, B) }"
    )
    return name_nodes(from_text(path, text, A=weights(16, 12), B=weights(12, 9)), **names)


@pytest.mark.parametrize(
    ("names", "flags"),
    [
        ({}, ["h", "Gemm for 'y'"]),
        ({"h": "a=b", "y": "it's; $here"}, ["a=b", "it's; $here"]),
        ({"h": "f16", "y": "two\nlines"}, ["f16", "two\\nlines"]),
        ({"h": "dense", "y": "dense"}, ["MatMul 'dense'", "Gemm 'dense'"]),
    ],
)
def test_awkward_names(names, flags, tmp_path):
    assert measure(save_pair(tmp_path / "pair.onnx", **names), *INT8, *keep(*flags)) < 1e-5


def test_a_name_of_several_nodes_is_refused_with_the_choices(tmp_path):
    model = save_pair(tmp_path / "pair.onnx", h="dense", y="dense")
    message = rnnc("verify", model, *INT8, *keep("dense"), status=2).stderr
    assert "--weights 'MatMul '\\''dense'\\''=f32' or --weights 'Gemm " in message


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([*INT8, *keep("haed")], "no node of this name\n  note: did you mean 'head'?"),
        ([*INT8, *keep("decoder")], "are 'table', 'conv', 'cell', 'head'"),
        ([*INT8, *keep("frames")], "Transpose for 'frames' has no weights that --weights int8"),
        (keep("head"), "can only be wider than the rest, which are f32"),
        (["--weights", "f16", *keep("head", kind="int8")], "which are f16"),
        ([*INT8, *keep("head", kind="f64")], "LAYER=f32 or LAYER=f16"),
        ([*INT8, *keep("")], "cannot be '=f32'"),
        ([*INT8, *keep("head"), *keep("head", kind="f16")], "gives 'head' two types"),
    ],
)
def test_wrong_flags(stack, flags, words, tmp_path):
    assert words in rnnc("compile", stack, *flags, "-o", tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_product_too_short_for_int8_is_a_layer_only_without_a_float_unit(tmp_path):
    text = "short (float[2, 4] x) => (float[2, 9] y) { y = MatMul(x, A) }"
    model, flags = from_text(tmp_path / "short.onnx", text, A=weights(4, 9)), [*INT8, *keep("y")]
    assert "has no weights that" in rnnc("verify", model, *flags, status=2).stderr
    assert measure(model, *flags, "--target", "cortex-m3") < 1e-5


def test_bytes_of_the_file_keep_their_float_operand(tmp_path):
    text = """bytes (float[2, 32] x) => (float[2, 9] y) {
      w = DequantizeLinear(Q, scale) y = MatMul(x, w)
    }"""
    tensors = {"Q": (noise(32, 9) * 127).astype(np.int8), "scale": np.array(0.01, np.float32)}
    model = from_text(tmp_path / "bytes.onnx", text, **tensors)
    target = ["--target", "cortex-m4"]
    assert measure(model, *target, *INT8, *keep("y")) < 1e-5 < measure(model, *target, *INT8)


@pytest.mark.parametrize("has_copies", [False, True])
def test_an_unrolled_cell_answers_to_any_step_and_to_its_loop(has_copies, tmp_path):
    steps, matrix = 40, weights(24, 24)
    stored = [f"R{step * has_copies}" for step in range(steps)]
    cells = "".join(
        f"p{step} = MatMul(h{step}, {name}) s{step} = Add(p{step}, x) h{step + 1} = Tanh(s{step}) "
        for step, name in enumerate(stored)
    )
    text = f"cell (float[1, 24] x, float[1, 24] h0) => (float[1, 24] h{steps}) {{ {cells} }}"
    model = from_text(tmp_path / "cell.onnx", text, **dict.fromkeys(stored, matrix))
    loop = re.search(r"  (\w+ for '\w+'): \d+ steps", rnnc("inspect", model).stdout)[1]
    for name in ["p0", "p17", loop]:
        text = plan(model, *INT8, *keep(name))
        assert re.search(r"scan \d+ steps", text)
        assert "quantize " not in text
    assert "quantize " in plan(model, *INT8)


def save_nam(folder):
    (folder / "amp.nam").write_text(json.dumps(KINDS["lstm.nam"](Dice(0, 0))[0]))
    return folder / "amp.nam"


def save_tflite(folder):
    m = Maker(0, "float")
    m.finish(m.dense(Lstm(16).add(m, m.graph.input([1, 3, 16], m.type)), 2))
    (folder / "net.tflite").write_bytes(m.file.to_bytes())
    return folder / "net.tflite"


@pytest.mark.parametrize("save", [save_nam, save_tflite])
def test_layers_of_other_formats(save, tmp_path):
    model = save(tmp_path)
    message = rnnc("verify", model, "--weights", "f16", *keep("nothing"), status=2).stderr
    layers = re.findall(r"'([^']+)'", message.split("note:")[1])
    assert measure(model, "--weights", "f16") > 1e-5
    assert measure(model, "--weights", "f16", *keep(*layers)) < 1e-5
