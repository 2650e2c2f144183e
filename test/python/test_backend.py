"""ONNX's own runner drives rnnc.backend. test/e2e/node_tests.py covers the other operators."""

import re
import unittest
import warnings

import numpy as np
import onnx.backend.test
import onnx.parser
import pytest
from onnx import helper

import rnnc.backend

# The recurrent operators, control flow, inputs that decide shapes, and empty tensors.
CHOSEN = (
    r"test_(lstm|gru|rnn|simple_rnn|scan9_sum|if|loop11|reshape|slice|reduce_sum_empty)(_.*)?_cpu$"
)


@pytest.mark.filterwarnings("ignore::rnnc.CompileWarning")
def test_onnx_runner_passes():
    with warnings.catch_warnings(action="ignore"):  # Some cases overflow on purpose.
        runner = onnx.backend.test.BackendTest(rnnc.backend, __name__)
    case = runner.test_cases["OnnxBackendNodeModelTest"]
    names = [x for x in dir(case) if re.match(CHOSEN, x) and not re.search("_seq_|_opt_", x)]
    result = unittest.TestResult()
    unittest.TestSuite(map(case, names)).run(result)
    problems = result.errors + result.failures + result.skipped
    assert not problems, "\n".join(f"{test}: {text}" for test, text in problems)
    assert result.testsRun > 30


def test_run_node():
    x = np.arange(6, dtype=np.float32)
    node = helper.make_node("Reshape", ["x", "shape"], ["y"])
    outputs = rnnc.backend.run_node(node, [x, np.array([-1, 2])])
    np.testing.assert_equal(outputs["y"], x.reshape(3, 2))


def test_what_is_refused_is_not_compatible():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> m (float[4] x) => (float[4] y) { y = Odd(x) }'
    )
    assert not rnnc.backend.is_compatible(model)
    assert not rnnc.backend.supports_device("CUDA")
    with pytest.raises(rnnc.CompileError, match="Odd"):
        rnnc.backend.prepare(model)


@pytest.mark.parametrize("options", [{"state": {"x": "y"}}, {"stream": {"x": 0}}])
def test_state_is_refused(options):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> m (float[4] x) => (float[4] y) { y = Neg(x) }'
    )
    with pytest.raises(rnnc.CompileError, match="keeps nothing between calls"):
        rnnc.backend.prepare(model, **options)


def test_a_feed_replaces_an_initializer():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> '
        "m (float[2] x, float[2] b) => (float[2] y) <float[2] b = {1, 2}> { y = Add(x, b) }"
    )
    prepared, x = rnnc.backend.prepare(model), np.float32([10, 20])
    np.testing.assert_equal(prepared.run([x])["y"], [11, 22])
    np.testing.assert_equal(prepared.run({"x": x, "b": -x})["y"], [0, 0])
