"""The files of Neural Amp Modeler, RTNeural, AIDA-X and GuitarML."""

import json

import numpy as np
import pytest

from audio_files import KINDS, Dice, sigmoid
from harness import Library, assert_close, rnnc, run_on

# Longer than the longest history of a drawn model.
LENGTH = 700
SEEDS = {"lstm.nam": 3, "wavenet.nam": 14, "rtneural.json": 10, "amp.aidax": 4, "guitarml.json": 4}


def save(path, file):
    path.write_text(json.dumps(file))
    return path


def draw(folder, kind, seed=0, training=0):
    """Gives the file's path, an input, and the output that it must give."""
    file, inputs, function = KINDS[kind](Dice(seed, training))
    x = np.random.default_rng(seed).uniform(-1, 1, (LENGTH, inputs)).astype(np.float32)
    return save(folder / kind, file), x, function(x.astype(float))


def stream(library, x, blob=None):
    if blob:
        library.weights = np.fromfile(blob, np.uint8)
    state = library.new_state()
    chunks = np.split(x, [1, 1, 65, 129, 140, 600])
    return {"y": np.vstack([library({"x": chunk}, state)["y"] for chunk in chunks])}


@pytest.mark.parametrize(("kind", "seed"), [(k, s) for k in KINDS for s in range(SEEDS[k])])
def test_random_files(tmp_path, kind, seed):
    path, x, y = draw(tmp_path, kind, seed)
    if seed % 2:
        assert_close(Library(path, tmp_path / "out")({"x": x}), {"y": y})
    else:
        assert_close(stream(Library(path, tmp_path / "out", "--stream=x=0"), x), {"y": y})


@pytest.mark.parametrize("kind", ["lstm.nam", "wavenet.nam", "amp.aidax"])
def test_one_library_serves_every_capture(tmp_path, kind):
    library = Library(draw(tmp_path, kind)[0], tmp_path, "--stream=x=0", "--external-weights")
    for training in (1, 2, 3):
        path, x, y = draw(tmp_path, kind, training=training)
        rnnc("weights", path, "--for", tmp_path / "net.json", "-o", tmp_path / "blob")
        assert_close(stream(library, x, tmp_path / "blob"), {"y": y})


def test_a_container_gives_its_largest_model(tmp_path):
    small = KINDS["lstm.nam"](Dice(0))[0]
    path, x, y = draw(tmp_path, "wavenet.nam")
    sizes = [{"max_value": 0.5, "model": small}]
    sizes.append({"max_value": 1, "model": json.loads(path.read_text())})
    container = {"architecture": "SlimmableContainer", "config": {"submodels": sizes}}
    library = Library(save(path, small | container | {"weights": []}), tmp_path, "--stream=x=0")
    assert_close(stream(library, x), {"y": y})
    assert library.manifest["sample_rate"] == 48000
    sizes.clear()
    assert "config.submodels is a list of 0" in refusal(save(path, small | container))


def test_capture_for_another_rate(tmp_path):
    path = draw(tmp_path, "lstm.nam")[0]
    Library(path, tmp_path, "--external-weights")
    words = ["weights", path, "--for", tmp_path / "net.json", "-o", tmp_path / "blob"]
    assert "warning" not in rnnc(*words).stderr
    save(path, json.loads(path.read_text()) | {"sample_rate": 44100})
    assert "is for 44100 Hz, but the library's header says 48000 Hz" in rnnc(*words).stderr


def test_gru_that_resets_before_its_product(tmp_path):
    dice = Dice(0)
    w, r, bias = dice.weights(1, 6), dice.weights(2, 6), dice.weights(6)
    layer = {"type": "gru", "shape": [1, 2], "weights": [a.tolist() for a in (w, r, bias)]}
    path = save(tmp_path / "m.json", {"in_shape": [1, 1], "layers": [layer]})
    x, rows = dice.weights(5, 1), [np.zeros(2)]
    for sums in x @ w + bias:
        keep, reset = np.split(sigmoid(sums[:4] + rows[-1] @ r[:, :4]), 2)
        rows.append(keep * rows[-1] + (1 - keep) * np.tanh(sums[4:] + reset * rows[-1] @ r[:, 4:]))
    actual = run_on("native", path, tmp_path, {"x": x.astype(np.float32)})
    assert_close(actual, {"y": np.array(rows[1:])})


@pytest.mark.parametrize(
    ("kind", "name", "rate"),
    [
        ("lstm.nam", "Neural Amp Modeler", 48000),
        ("amp.aidax", "RTNeural", 48000),
        ("guitarml.json", "GuitarML", None),
    ],
)
def test_inspect(tmp_path, kind, name, rate):
    path = draw(tmp_path, kind)[0]
    report = json.loads(rnnc("inspect", path, "--json").stdout)
    assert (report["format"], report["opset"], report.get("sample_rate")) == (name, None, rate)
    assert report["outputs"] == [{"name": "y", "dtype": "float32", "shape": ["time", 1]}]
    assert "--stream x=0" in report["stream_command"]
    assert f"{path}: {name}, " in rnnc("inspect", path).stdout


def test_manifest_never_replaces_the_model(tmp_path):
    path = draw(tmp_path, "guitarml.json")[0]
    before = path.read_bytes()
    assert "choose another" in rnnc("compile", path, "-o", tmp_path, status=1).stderr
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("A.NAM", "utf-8-sig"), ("a.nam", "utf-16"), ("a.nam", "cp1252"), ("a.nam.json", "utf-8")],
)
def test_files_as_users_save_them(tmp_path, name, encoding):
    path = draw(tmp_path, "lstm.nam")[0]
    text = json.dumps(json.loads(path.read_text()), indent="\t", ensure_ascii=False, sort_keys=True)
    (tmp_path / name).write_text(f"\n{text}\n", encoding, newline="\r\n")
    layers = [rnnc("compile", x, "--emit=layers").stdout for x in (path, tmp_path / name)]
    assert layers[0] == layers[1]


def refusal(path):
    return rnnc("inspect", path, status=1).stderr


DELETE = object()
ARRAY = "config.layers.0."


@pytest.mark.parametrize(
    ("kind", "place", "value", "words"),
    [
        ("lstm.nam", "version", "0.4.0", "version is '0.4.0', but only versions 0.5 to"),
        ("lstm.nam", "version", "1.0.0", "version is '1.0.0'"),
        ("lstm.nam", "architecture", "ConvNet", "architecture is 'ConvNet'"),
        ("lstm.nam", "architecture", DELETE, "neither the 'architecture'"),
        ("lstm.nam", "config.dropout", 0.1, "config has 'dropout', which is not supported"),
        ("lstm.nam", "config.hidden_size", DELETE, "config.hidden_size is missing"),
        ("lstm.nam", "config.hidden_size", 2**40, "from 1 to 65536"),
        ("lstm.nam", "config.hidden_size", 65536, "numbers, but the config needs"),
        ("lstm.nam", "weights.3", DELETE, "numbers, but the config needs"),
        ("lstm.nam", "weights.3", "0,5", "weights[3] is '0,5', but must be a number"),
        ("lstm.nam", "weights.3", 1e39, "that float32 can hold"),
        ("lstm.nam", "weights.3", float("nan"), "line 1 has NaN"),
        ("wavenet.nam", "config.head", {"channels": 2}, "config.head is not supported"),
        ("wavenet.nam", "config.condition_dsp", {}, "config.condition_dsp is not supported"),
        ("wavenet.nam", ARRAY + "shuffle", True, "config.layers[0] has 'shuffle'"),
        ("wavenet.nam", ARRAY + "activation", "Gelu", "activation is 'Gelu'"),
        ("wavenet.nam", ARRAY + "activation", {"type": "Tanh", "gain": 2}, "has 'gain'"),
        ("wavenet.nam", ARRAY + "conv_post_film", {"shift": True}, "conv_post_film is not"),
        ("wavenet.nam", ARRAY + "groups_input", 2, "grouped convolutions"),
        ("wavenet.nam", ARRAY + "condition_size", 7, "condition_size is 7, but must be"),
        ("wavenet.nam", ARRAY + "dilations", [], "dilations is a list of 0"),
        ("wavenet.nam", ARRAY + "dilations.0", 0, "dilations[0] is 0"),
        ("wavenet.nam", ARRAY + "dilations", [1] * 2000, "the limit of 1000 layers"),
        ("amp.aidax", "in_skip", 2, "in_skip is 2"),
        ("amp.aidax", "in_shape", [None, None, None], "in_shape[2] is null"),
        ("amp.aidax", "layers.0.activation", "relu", "RTNeural would compute tanh"),
        ("amp.aidax", "layers.0.type", "conv2d", "layers[0].type is 'conv2d'"),
        ("amp.aidax", "layers.1.type", "unknown", "exporter did not know"),
        ("amp.aidax", "layers.1.activation", "gelu", "layers[1].activation is 'gelu'"),
        ("amp.aidax", "layers.1.weights.0.1", [1, 2], "layers[1].weights[0][1] is a list of 2"),
        ("guitarml.json", "model_data.unit_type", "RNN", "unit_type is 'RNN'"),
        ("guitarml.json", "state_dict.extra", [], "state_dict has 'extra'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_values(tmp_path, kind, place, value, words):
    file = parent = KINDS[kind](Dice(0))[0]
    *keys, last = (int(key) if key.isdigit() else key for key in place.split("."))
    for key in keys:
        parent = parent[key]
    if value is DELETE:
        del parent[last]
    else:
        parent[last] = value
    assert words in refusal(save(tmp_path / kind, file))


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("m.nam", '{"weights": [1, 2', "truncated"),
        ("m.nam", '{"a": 1,\n}', "damaged at [2:"),
        ("m.nam", '{"a":' + "[" * 10**6, "nests deeper than the limit of 100"),
        ("m.nam", '{"a":[' + "{}," * 10**5 + "0]}", "50,000 objects"),
        ("m.nam", "version https://git-lfs", "git lfs pull"),
        ("m.nam", "PK\x03\x04\x14\0amp.nam", "unpack"),
        ("m.json", '```json\n{"in_shape": [1]}\n```', "must hold a JSON object"),
        ("m.json", "[1, 2]", "must hold a JSON object"),
        ("m.json", '{"rnnc_version": "0.1.0"}', "the manifest of a compiled model"),
        ("m.json", '{"class_name": "Sequential"}', "a Keras model"),
        ("m.json", '{"lstm.weight_ih_l0": [[1]]}', "rnnc.from_torch"),
        ("m.txt", '{"version": "0.5.4", "architecture": "LSTM"}', "ends in .nam"),
        ("m.txt", '{"in_shape": [1]}', "ends in .json"),
    ],
    ids=lambda value: value[:30],
)
def test_refused_files(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    assert words in refusal(tmp_path / name)


def test_oversized_file(tmp_path):
    with (tmp_path / "m.nam").open("wb") as file:
        file.write(b"{")
        file.truncate(300 << 20)
    assert "limit of 256 MiB" in refusal(tmp_path / "m.nam")
