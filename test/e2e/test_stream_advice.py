"""What rnnc says when the wrong axis is streamed, and whether its advice works."""

import json
import re
import shlex

import numpy as np
import pytest

from harness import rnnc
from models import from_text, noise, weights

FORGETS = "nothing is remembered between calls"
WEIGHTS = {
    "W": weights(1, 15, 4),
    "R": weights(1, 15, 5),
    "W5": weights(1, 15, 5),
    "K": weights(4, 4, 3),
    "V": weights(4, 4),
    "table": noise(9, 4),
    "ramp": noise(1, 12, 4),
    "end": np.array(-1),
    "two": np.array([2]),
    "merged": np.array([-1, 4]),
    "split": np.array([8, 12, 4]),
}
SWAP = "Transpose<perm = [1, 0, 2]>"
CELL = """Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],
  body = cell (float[8, 4] s, float[8, 4] f) => (float[8, 4] n, float[8, 4] o) {
    a = Add(s, f)  n = Tanh(a)  o = Identity(n) }>"""


def gru(source):
    return f" t = {SWAP}({source})  y = GRU<hidden_size = 5>(t, W, R) "


def convolve(result, stride=1):
    swap = "Transpose<perm = [0, 2, 1]>"
    return (
        f" a = {swap}(x)  c = Conv<pads = [2, 0], strides = [{stride}]>(a, K)  {result} = {swap}(c)"
    )


def unrolled():
    steps = [
        f"i{n} = Constant<value_int = {n}>()  x{n} = Gather<axis = 1>(x, i{n})"
        f"  m{n} = MatMul(h{n}, V)  s{n} = Add(m{n}, x{n})  h{n + 1} = Tanh(s{n})"
        for n in range(12)
    ]
    return (
        "h0 = Constant<value_floats = [0.0, 0.0, 0.0, 0.0]>() " + " ".join(steps) + " y = Neg(h12)"
    )


# Each takes x[batch, 12, 4].
BATCH_FIRST = {
    "layer": gru("x"),
    "last_frame": f"t = {SWAP}(x)  g = GRU<hidden_size = 5>(t, W, R)  y = Gather(g, end)",
    "strided": convolve("z", stride=2) + gru("z"),
    "convolution": convolve("y"),
    "merged_with_batch": "m = Reshape(x, merged)  p = MatMul(m, V)  z = Reshape(p, split)"
    + gru("z"),
    "scan": f"k = Constant<value_ints = [8, 4]>()  s0 = ConstantOfShape(k)  l, y = {CELL}(s0, x)",
    "unrolled": unrolled(),
}


def save(folder, body, inputs="float[8, 12, 4] x"):
    return from_text(folder / "net.onnx", f"net ({inputs}) => (float[] y) {{ {body} }}", **WEIGHTS)


def stream(model, flags, status=0):
    return rnnc("inspect", model, *shlex.split(flags), status=status).stderr


def suggested(model):
    return json.loads(rnnc("inspect", model, "--json").stdout).get("stream_command", "")


@pytest.mark.parametrize("name", BATCH_FIRST)
def test_streamed_batch_warns_and_inspect_finds_time(name, tmp_path):
    model = save(tmp_path, BATCH_FIRST[name])
    said = stream(model, "--stream x=0")
    assert said.count(FORGETS) == 1
    assert "time is axis 1; use --stream x=1\n" in said
    assert FORGETS not in stream(model, "--stream x=1")
    assert suggested(model).endswith("--stream x=1")


def test_free_batch_is_not_taken_for_time(tmp_path):
    model = save(tmp_path, BATCH_FIRST["strided"], "float[time, 12, 4] x")
    assert re.search(f"warning: GRU.*{FORGETS}", stream(model, "--stream x=-3"))
    assert suggested(model).endswith("--stream x=1 --dim time=1")


def test_layer_that_is_not_batch_first(tmp_path):
    model = save(
        tmp_path, "e = Gather(table, x)  y = GRU<hidden_size = 5>(e, W, R)", "int64[1, 12] x"
    )
    said = stream(model, "--stream x=1")
    assert FORGETS in said
    assert "batch_first=True" in said
    assert "use --stream x=0 --shape x=time,12\n" in said
    assert stream(model, "--stream x=0 --shape x=time,12") == ""


@pytest.mark.parametrize(
    ("body", "axis"),
    [
        ("y = MatMul(x, V)", 0),
        (convolve("z") + " y = GRU<hidden_size = 5>(z, W, R)", 1),
        (
            f"one = Constant<value_ints = [1]>()  t = {SWAP}(x)  g = GRU<hidden_size = 5>(t, W, R)"
            f"  s = Squeeze(g, one)  u = {SWAP}(s)  y = GRU<hidden_size = 5>(u, W5, R)",
            0,
        ),
    ],
    ids=["no_memory_at_all", "convolution_along_it", "one_layer_of_two_along_it"],
)
def test_no_warning(body, axis, tmp_path):
    assert stream(save(tmp_path, body), f"--stream x={axis}") == ""


@pytest.mark.parametrize("flags", ["", "--shape x=n,12,4 --dim n=1"])
@pytest.mark.parametrize("length", [12, "time"])
def test_batch_of_one_names_the_time_axis(length, flags, tmp_path):
    model = save(tmp_path, BATCH_FIRST["strided"], f"float[1, {length}, 4] x")
    said = stream(model, f"--stream x=0 {flags}", status=1)
    assert said.endswith("too short to follow; time is axis 1; use --stream x=1\n")


def test_any_refusal_of_the_wrong_axis_names_the_time_axis(tmp_path):
    assert "use --stream x=1" in stream(save(tmp_path, gru("x")), "--stream x=2", status=1)


def test_short_axis_gets_a_name_of_its_own(tmp_path):
    model = save(tmp_path, "y = MatMul(x, V)", "float[1, time, 4] x")
    assert "add --shape x=time2,time,4\n" in stream(model, "--stream x=0", status=1)
    stream(model, "--stream x=0 --shape x=time2,time,4")


def test_no_flag_is_suggested_that_is_given(tmp_path):
    model = save(tmp_path, "y = Concat<axis = 1>(x, ramp)", "float[1, 12, 4] x")
    said = stream(model, "--stream x=0 --shape x=time,12,4", status=1)
    assert "--shape" not in said
    assert "export it again" in said
    model = save(tmp_path, gru("x"), "float[1, time, 4] x")
    said = stream(model, "--stream x=1 --dim time=1", status=1)
    assert "leave out the --dim for 'time'" in said


def test_inspect_tells_time_from_an_axis_of_the_same_length(tmp_path):
    assert suggested(save(tmp_path, gru("x"), "float[4, 4, 4] x")).endswith("--stream x=1")


def test_inspect_prefers_a_free_axis_of_a_convolution_to_a_fixed_one_of_a_layer(tmp_path):
    body = convolve("z") + " y = GRU<hidden_size = 5>(z, W, R)"
    assert suggested(save(tmp_path, body, "float[8, time, 4] x")).endswith("--stream x=1")


def test_length_that_is_built_in(tmp_path):
    said = stream(save(tmp_path, "y = Add(x, ramp)"), "--stream x=1", status=1)
    assert re.search("export it again.*free_axes.*dynamic_axes", said)
    assert "give --stream" not in said


def test_mask_that_is_not_streamed_is_named(tmp_path):
    body = "u = Unsqueeze(mask, two)  z = Mul(x, u)" + gru("z")
    model = save(tmp_path, body, "float[8, 12, 4] x, float[12] other, float[8, 12] mask")
    said = stream(model, "--stream x=1", status=1)
    assert "'mask' has the time axis too; add --stream mask=1" in said
    assert stream(model, "--stream x=1 --stream mask=1") == ""


def test_chunk_beyond_its_bound(tmp_path):
    text = """net (float[time, 1, 4] x, float[1, 1, 5] h0) => (float[] y, float[] h) {
      y, h = GRU<hidden_size = 5>(x, W, R, "", "", h0)
    }"""
    model = from_text(tmp_path / "net.onnx", text, **WEIGHTS)
    np.save(tmp_path / "x.npy", noise(9, 1, 4))
    flags = ["--state", "h0=h", "--dim", "time=..4", "--input", f"x={tmp_path / 'x.npy'}"]
    said = rnnc("run", model, *flags, "-o", tmp_path / "out", status=1).stderr
    assert "the axis 'time' has the length 9, but the model is compiled for at most 4" in said
