"""When narrow weights fail, verify finds the layers at fault and flags that pass."""

import json
import re
import shlex

import numpy as np
import pytest

from harness import FIXED_TARGET, rnnc
from models import from_text, name_nodes, noise, weights

INT8 = (*FIXED_TARGET, "--weights", "int8")


def save_branches(path, sizes):
    """Write a sum of dense layers, whose errors are in proportion to their sizes."""
    nodes = "".join(f"p{at} = MatMul(x, W{at}) t{at} = Neg(p{at}) " for at in range(len(sizes)))
    terms = ", ".join(f"t{at}" for at in range(len(sizes)))
    text = f"sum (float[4, 16] x) => (float[4, 8] y) {{ {nodes} y = Sum({terms}) }}"
    tensors = {f"W{at}": weights(16, 8, seed=at) * np.float32(x) for at, x in enumerate(sizes)}
    return from_text(path, text, **tensors)


def search(model, *flags):
    report = json.loads(rnnc("verify", model, *flags, "--json", status=1).stdout)
    return report["search"]


def get_names(share):
    return [layer["name"] for layer in share["layers"]]


def test_the_fewest_layers_are_kept_and_the_flags_pass(tmp_path):
    model = save_branches(tmp_path / "sum.onnx", [1e-3, 0.3, 1e-2, 0.1])
    check = [*FIXED_TARGET, "--tolerance", 1e-4]
    found = search(model, *check, "--weights", "int8")
    assert found["at_fault"] == "some layers"
    assert [get_names(share) for share in found["shares"]] == [["p1"], ["p3"], ["p2"], ["p0"]]
    remedy = found["remedies"][0]
    assert remedy["flags"][1::2] == ["int8", "p1=f32", "p3=f32"]
    assert remedy["added_bytes"] > 0
    for remedy in found["remedies"]:
        again = json.loads(rnnc("verify", model, *check, *remedy["flags"], "--json").stdout)
        assert max(one["worst"]["error"] for one in again["sets"]) == remedy["error"]


def test_flags_that_were_given_stay_or_are_widened(tmp_path):
    model = save_branches(tmp_path / "sum.onnx", [1, 1e-4, 0.1])
    flags = [*INT8, "--weights", "p0=f16", "--weights", "p2=f32", "--tolerance", 1e-5]
    (remedy,) = search(model, *flags)["remedies"]
    assert remedy["flags"][1::2] == ["int8", "p2=f32", "p0=f32"]


def test_the_printed_flags_can_be_pasted_into_a_shell(tmp_path):
    text = """net (float[4, 16] x) => (float[4, 8] y) {
      a = MatMul(x, A) b = MatMul(x, B) n = Neg(b) y = Sub(a, n)
    }"""
    model = from_text(tmp_path / "net.onnx", text, A=weights(16, 8), B=weights(16, 8) / 1000)
    name_nodes(model, a="it's $HOME; a=b")
    done = rnnc("verify", model, *INT8, "--tolerance", 1e-4, status=1)
    assert re.search(r"e-0\d  MatMul 'it's \$HOME; a=b'\n.*MatMul for 'b'\n", done.stdout)
    flags = shlex.split(re.search("note: use (.*), or allow more", done.stderr)[1])
    assert flags == ["--weights", "int8", "--weights", "it's $HOME; a=b=f32"]
    rnnc("verify", model, *flags, "--tolerance", 1e-4)


def test_many_layers_are_measured_in_runs(tmp_path):
    sizes = [0.3 if at == 13 else 1e-4 for at in range(20)]
    found = search(save_branches(tmp_path / "sum.onnx", sizes), *INT8, "--tolerance", 1e-4)
    assert get_names(found["shares"][0]) == ["p13"]
    assert len(found["shares"]) < 12
    assert sum(len(share["layers"]) for share in found["shares"]) == 20
    assert found["remedies"][0]["flags"][1::2] == ["int8", "p13=f32"]


def test_no_choice_helps_if_each_layer_fails_alone(tmp_path):
    model = save_branches(tmp_path / "sum.onnx", [0.2, 0.2])
    done = rnnc("verify", model, *INT8, "--tolerance", 2e-4, status=1)
    assert "keeping only some of them wide cannot help" in done.stdout
    assert "note: use --weights f16," in done.stderr
    quick = rnnc("verify", model, *INT8, "--tolerance", 2e-4, "--no-search", status=1)
    assert "each layer" not in quick.stdout


def test_wrong_recordings_are_not_blamed_on_a_layer(tmp_path):
    model = save_branches(tmp_path / "sum.onnx", [0.2, 0.2])
    np.savez(tmp_path / "data.npz", x=noise(4, 16), y=noise(4, 8))
    found = search(model, *INT8, "--data", tmp_path / "data.npz")
    assert found == {"at_fault": "not the weights", "shares": [], "remedies": []}


@pytest.mark.parametrize("flags", [[], ["--external-weights"], ["--target", "cortex-m4"]])
def test_an_error_that_only_the_long_stream_shows(flags, tmp_path):
    text = """turn (float[1, 16] x, float[1, 16] h) => (float[1, 16] y, float[1, 16] hn) {
      turned = MatMul(h, R) fed = MatMul(x, W) hn = Add(turned, fed) y = Identity(hn)
    }"""
    # A rotation forgets nothing, so the error of each step stays in the state.
    rotation = np.linalg.qr(noise(16, 16))[0].astype(np.float32)
    model = from_text(tmp_path / "turn.onnx", text, R=rotation, W=weights(16, 16) / 10)
    check = ["--weights", "int8", "--state", "h=hn", "--frames", 400, "--tolerance", 0.02, *flags]
    report = json.loads(rnnc("verify", model, *check, "--json", status=1).stdout)
    assert [one["name"] for one in report["sets"] if not one["passed"]] == ["a long stream"]
    assert report["search"]["remedies"][0]["flags"][1::2] == ["int8", "turned=f32"]


def test_a_remedy_holds_beyond_the_worst_examples(tmp_path):
    """The search tries the worst examples first, and those read only the first layer."""
    text = """net (float[1, 3, 16] x) => (float[1, 8] y)
    <int64 i = {0}, int64 j = {1}, int64 k = {2}> {
      u = Gather<axis = 1>(x, i) v = Gather<axis = 1>(x, j) w = Gather<axis = 1>(x, k)
      a = MatMul(u, A) b = MatMul(v, B) c = MatMul(w, C) n = Neg(b) m = Neg(c) y = Sum(a, n, m)
    }"""
    tensors = {name: weights(16, 8, seed=seed) for seed, name in enumerate("ABC")}
    model = from_text(tmp_path / "net.onnx", text, **tensors)
    x = np.zeros((40, 3, 16), np.float32)
    x[:20, 0], x[20:, 1] = noise(20, 16), noise(20, 16) / 10
    np.save(tmp_path / "x.npy", x)
    check = [*FIXED_TARGET, "--data", tmp_path / "x.npy", "--evaluate", "--tolerance", 1e-5]
    found = search(model, *check, "--weights", "int8")
    assert [share["error"] > 1e-5 for share in found["shares"]] == [True, False, False]
    assert found["remedies"][0]["flags"][1::2] == ["int8", "a=f32", "b=f32"]
    rnnc("verify", model, *check, *found["remedies"][0]["flags"])
