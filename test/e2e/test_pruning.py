"""Weights with blocks of zeros, which the code skips."""

import json
import random

import numpy as np
import pytest

from harness import FIXED_TARGET, Library, assert_close, reference, rnnc, run_on
from models import from_text, noise, prune, weights

HOSTS = ["native", "x86-64", "x86-64-v3", "x86-64,lanes=1,index-bits=32"]
EMULATED = ["cortex-a76", "neoverse-v2", "wasm32", "cortex-m0plus", "cortex-m4", "cortex-m55"]
TOLERANCES = {"f32": 1e-5, "f16": 2e-3, "int8": 2e-2}


def save_gru(path, width, hidden, block=(8, 4), kept=(0.2, 0.2), steps=1, batch=1):
    rng = np.random.default_rng(hidden)
    w, r = (
        prune(weights(3, hidden, depth, seed=at), block, kept[at], rng).reshape(1, -1, depth)
        for at, depth in enumerate((width, hidden))
    )
    text = f"""
    m (float[{steps}, {batch}, {width}] x, float[1, {batch}, {hidden}] h) => (float[] y) {{
      [cell] y = GRU<hidden_size = {hidden}, linear_before_reset = 1>(x, W, R, B, "", h)
    }}"""
    return from_text(path, text, W=w, R=r, B=noise(1, 6 * hidden))


def skips_blocks(model, *flags):
    done = rnnc("compile", model, *flags, "--emit", "plan")
    assert "stay in float32" not in done.stderr
    return "of it, in blocks of" in done.stdout


@pytest.mark.parametrize("kind", ["f32", "int8"])
@pytest.mark.parametrize("target", HOSTS + EMULATED)
def test_pruned_layer_is_right_on_every_target(target, kind, tmp_path):
    model = save_gru(tmp_path / "m.onnx", 134, 77, (16, 16), (0.1, 0.1), steps=2)
    flags = ["--weights", kind]
    assert skips_blocks(model, "--target", target, *flags)
    inputs = {"x": noise(2, 1, 134), "h": noise(1, 1, 77)}
    outputs = run_on(target, model, tmp_path, inputs, *flags)
    assert_close(outputs, reference(model, inputs), TOLERANCES[kind])


@pytest.mark.parametrize("seed", range(16))
def test_any_pattern_and_size_is_right(seed, tmp_path):
    pick = random.Random(seed).choice
    width, hidden = pick([19, 67, 131, 290]), pick([33, 72, 100, 141])
    block, kind = pick([(8, 4), (8, 4), (4, 4), (16, 1), (8, 1)]), pick([*TOLERANCES, "int8"])
    kept = pick([(0.1, 0.1), (1, 0.1), (0.05, 1), (0, 0.2)])
    model = save_gru(tmp_path / "m.onnx", width, hidden, block, kept, "time", pick([1, "batch"]))
    flags = ["--weights", kind, "--threads", pick([1, 1, 2]), "--target", pick(HOSTS[:1] + HOSTS)]
    rnnc("verify", model, *flags, "--tolerance", TOLERANCES[kind])


@pytest.mark.parametrize("target", ["native", "x86-64-v2", "x86-64-v3", "x86-64-v3,lanes=16"])
def test_one_large_input_leaves_the_others_their_bits(target, tmp_path):
    matrix = prune(np.sign(noise(64, 256)), (8, 4), 0.15, np.random.default_rng(0))
    text = "m (float[1, 256] x) => (float[1, 64] y) { y = Gemm<transB = 1>(x, W) }"
    model, x = from_text(tmp_path / "m.onnx", text, W=matrix), noise(1, 256)
    x[0, np.flatnonzero(matrix[0])[0]] = 200
    assert skips_blocks(model, "--weights", "int8", "--target", target)
    y = run_on(target, model, tmp_path, {"x": x}, "--weights", "int8")["y"]
    np.testing.assert_allclose(y, x @ matrix.T, rtol=0, atol=0.1)


def test_products_of_bytes_do_not_saturate_with_avx2(tmp_path):
    matrix = prune(np.full((64, 256), -0.25, np.float32), (8, 4), 0.3, np.random.default_rng(0))
    text = "m (float[1, 256] x) => (float[1, 64] y) { y = Gemm<transB = 1>(x, W) }"
    model, x = from_text(tmp_path / "m.onnx", text, W=matrix), np.full((1, 256), -127, np.float32)
    assembly = rnnc("compile", model, *FIXED_TARGET, "--weights", "int8", "--emit", "asm").stdout
    assert "vpmaddubsw" in assembly
    y = run_on("x86-64-v3", model, tmp_path, {"x": x}, "--weights", "int8")["y"]
    np.testing.assert_allclose(y, x @ matrix.T, rtol=1e-6)


@pytest.mark.parametrize("kind", TOLERANCES)
@pytest.mark.parametrize("target", ["native", "cortex-m4"])
def test_skipped_zeros_do_not_lose_a_nan(target, kind, tmp_path):
    matrix = prune(weights(64, 131), (8, 4), 0.1, np.random.default_rng(0))
    matrix[:, [0, 130]] = 0
    text = "m (float[5, 131] x) => (float[5, 64] y) { y = Gemm<transB = 1>(x, W) }"
    model, x = from_text(tmp_path / "m.onnx", text, W=matrix), noise(5, 131)
    x[1, 130], x[4, 0] = np.nan, -np.inf
    assert skips_blocks(model, "--target", target, "--weights", kind)
    y = run_on(target, model, tmp_path, {"x": x}, "--weights", kind)["y"]
    assert np.isnan(y[[1, 4]]).all()
    assert_close({"y": y[[0, 2, 3]]}, {"y": x[[0, 2, 3]] @ matrix.T}, TOLERANCES[kind])


@pytest.mark.parametrize("kind", ["f32", "int8"])
def test_zeros_take_no_room(kind, tmp_path):
    def count_constants(kept):
        model = save_gru(tmp_path / "m.onnx", 128, 128, kept=(kept, kept))
        library = Library(model, tmp_path, "--weights", kind, "--target", "cortex-m4")
        return library.manifest["bytes"]["constants"]

    assert count_constants(1 / 3) < 0.48 * count_constants(1)


def test_scattered_zeros_and_external_weights_stay_dense(tmp_path):
    assert not skips_blocks(save_gru(tmp_path / "a.onnx", 64, 64, (1, 1), (0.5, 0.5)))
    assert not skips_blocks(save_gru(tmp_path / "b.onnx", 64, 64), "--external-weights")


def test_inspect_names_the_blocks(tmp_path):
    model = save_gru(tmp_path / "m.onnx", 128, 128, kept=(1, 0.25))
    flags = [*FIXED_TARGET, "--weights", "int8"]
    report = json.loads(rnnc("inspect", model, *flags, "--json").stdout)
    [product] = report["pruned"]
    assert (product["node"], product["units"], product["inputs"]) == ("GRU 'cell'", 8, 4)
    assert 0.2 < product["stored"] < 0.35
    paying = {(gain["units"], gain["inputs"]) for gain in report["pruning_gains"]}
    assert (8, 4) in paying
    assert (1, 1) not in paying
    assert "is stored, in blocks of 8 x 4" in rnnc("inspect", model, *flags).stdout
