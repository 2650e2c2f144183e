"""Whatever a model calls its tensors, axes and nodes stays text in all that rnnc writes."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness import CC, RNNC, STRICT, Library, assert_close, rnnc, run
from models import from_text, noise

ODD = '*/ ??/\n#error \\\n"; ${x} {{name}} {0} </script> \u2028\u202e\x1b[2J\0 @@'
TENSORS = [ODD, "errno", "linux", "I", "min", "WCHAR_MAX", "SIZE_WIDTH", "a.b", "a/b", "a_b"]
TENSORS += ["__proto__", "constructor", "toString", "rnnc_shape", "net_run", "\u6a21", "\u578b"]
AXES = [ODD, "min", "div", "_0", "valueOf", "2 * min"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Adds up its inputs, and feeds a recurrent layer. Each @@ becomes bytes that are no UTF-8."""

    def port(name, *shape):
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    axes = [f"in{index}" for index in range(len(AXES))]
    nodes = [
        helper.make_node("Sum", TENSORS, ["sum"], ODD),
        helper.make_node("RNN", ["sum", "w", "w"], ["", ODD + "h"], ODD + "r", hidden_size=2),
        helper.make_node("Concat", axes, ["hasOwnProperty"], axis=0),
    ]
    inputs = [port(name, 3, 1, 2) for name in TENSORS] + list(map(port, axes, AXES))
    outputs = [port(ODD + "h", 1, 1, 2), port("hasOwnProperty", "n")]
    weights = [numpy_helper.from_array(noise(1, 2, 2), "w")]
    graph = helper.make_graph(nodes, ODD, inputs, outputs, weights)
    proto = helper.make_model(graph, producer_name=ODD, opset_imports=[helper.make_opsetid("", 17)])
    path = tmp_path_factory.mktemp("names") / "\u6a21\u578b \x1b'*.onnx"
    path.write_bytes(proto.SerializeToString().replace(b"@@", b"\xff\xc3"))
    return path


def assert_printable(text):
    assert all(line.isprintable() for line in text.split("\n")), text


def test_in_c(model, tmp_path):
    library = Library(model, tmp_path)
    assert_printable(library.header.read_text())
    source = f'#include <complex.h>\n#include <errno.h>\n#include "{library.header}"\n'
    for language in (["c", "-std=gnu2x", "-trigraphs"], ["c++", "-std=gnu++11"]):
        flags = [flag for flag in STRICT if flag != "-pedantic"]
        run(CC, "-x", *language, *flags, "-fsyntax-only", "-", input=source)
    ports = library.manifest["inputs"]
    assert [port["name"] for port in ports[1 : len(TENSORS)]] == TENSORS[1:]
    inputs = {port["name"]: noise(3, 1, 2) for port in ports[: len(TENSORS)]}
    inputs |= {f"in{index}": np.full(index + 1, index) for index in range(len(AXES))}
    assert library(inputs)["hasOwnProperty"].tolist() == np.repeat(range(6), range(1, 7)).tolist()


def test_in_javascript(model, tmp_path):
    rnnc("compile", model, "-o", tmp_path, "--target", "wasm32")
    assert_printable((tmp_path / "model.d.mts").read_text())
    program = """
    import { description, load } from "./model.mjs";
    const ones = ({ name, shape }) => [name, Array(shape.length > 1 ? 6 : 2).fill(1)];
    const outputs = (await load()).run(Object.fromEntries(description.inputs.map(ones)));
    console.log(Object.values(outputs)[1].length);
    """
    assert run("node", "--input-type=module", input=program, cwd=tmp_path).stdout == "12\n"


def test_in_reports(model):
    for command, *flags in (["inspect"], ["verify", "--trials", 1], ["bench", "--seconds", 0]):
        done = rnnc(command, model, *flags)
        assert_printable(done.stdout + done.stderr)
        assert json.loads(rnnc(command, model, *flags, "--json").stdout)
    assert_printable(rnnc("compile", model, "--dim", "absent=1", status=2).stderr)
    assert_printable(rnnc("compile", model, "--max-flash", 1, status=1).stderr)


def test_in_printed_levels(model):
    opt = Path(RNNC).with_name("rnnc-opt")
    run(opt, input=rnnc("compile", model, "--emit", "stages").stdout)
    for target in ("x86-64", "sm_80"):
        text = rnnc("compile", model, "--emit", "asm", "--target", target).stdout
        assert_printable(text.replace("\t", " "))
        assert not re.search(r"(?m)^#error", text)


def test_a_field_is_never_one_of_the_headers_macros(tmp_path):
    text = "m (float[2] NET_Y_COUNT) => (float[2] y) { y = Neg(NET_Y_COUNT) }"
    model = from_text(tmp_path / "net.onnx", text)
    assert "another --name" in rnnc("compile", model, "-o", tmp_path / "out", status=1).stderr


def test_a_header_that_hides_a_standard_one_is_pointed_out(tmp_path):
    model = from_text(tmp_path / "signal.onnx", "m (float x) => (float y) { y = Neg(x) }")
    assert "<signal.h>" in rnnc("compile", model, "-o", tmp_path).stderr


def test_a_models_own_length_is_no_added_one(tmp_path):
    text = """m (float[time, 1, 2] x) => (float[time, 1, 2] y, int64 y_length) {
      y = Neg(x)  y_length = Constant<value = int64 {1}>() }"""
    model = from_text(tmp_path / "m.onnx", text)
    rnnc("verify", model, "--stream", "x=0")

    text = """m (float[1, 1, time] x) => (float[1, 1, n] y, int64 y_length) {
      y = Conv(x, w)  y_length = Constant<value = int64 {7}>() }"""
    model = from_text(tmp_path / "m.onnx", text, w=np.ones((1, 1, 2), np.float32))
    library = Library(model, tmp_path, "--stream", "x=2")
    links = [(port["c_name"], port.get("length_of")) for port in library.manifest["outputs"]]
    assert links == [("y", None), ("y_length", None), ("y_length_2", "y")]
    outputs = library({"x": np.ones((1, 1, 3))}, library.new_state())
    expected = {"y": np.array([[[2, 2, 0]]]), "y_length": np.array(7), "y_length_2": np.array(2)}
    assert_close(outputs, expected)
