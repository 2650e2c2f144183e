"""verify checks NAME_step_batch wherever the code can run, and bench times it."""

import json
import os

import pytest

from harness import RNNC, rnnc, run
from models import from_text, noise

STATE = ["--state", "h=hn", "--step-batch"]


def check_batches(model, *flags):
    report = json.loads(rnnc("verify", model, *flags, "--trials", 1, "--json").stdout)
    [outcome] = [entry for entry in report["sets"] if entry["name"].startswith("step_batch")]
    assert outcome["passed"]
    assert outcome["worst"]["error"] <= report["tolerance"]
    return outcome["name"]


@pytest.mark.parametrize(
    ("target", "most"),
    [("native", 67), ("aarch64", 67), ("wasm32", 67), ("sm_86,emulated", 67)]
    + [(chip, 12) for chip in ("cortex-m4", "esp32c3", "esp32s3")],
)
def test_batches_agree_with_single_steps(target, most, tagger):
    assert f"1 to {most} streams" in check_batches(tagger, *STATE, "--target", target)


@pytest.mark.parametrize("flags", [["--weights", "int8", "--frames", 0], ["--external-weights"]])
def test_other_flags_apply_to_batches_too(flags, tagger):
    check_batches(tagger, *STATE, *flags)


def test_streams_may_be_at_different_points_of_a_stride(tmp_path):
    text = """m (float[1, 2, time] x) => (float[1, 3, n] y) {
      y = Conv<strides = [3], pads = [6, 6]>(x, w) }"""
    model = from_text(tmp_path / "m.onnx", text, w=noise(3, 2, 13))
    check_batches(model, "--stream", "x=2", "--step-batch")


def test_only_the_first_stream_draws_as_a_lone_one(tmp_path):
    text = """m (float[2] x, float[2] h) => (float[2] y, float[2] hn) {
      y = RandomUniformLike(x) hn = Add(h, y) }"""
    assert "only the first" in check_batches(from_text(tmp_path / "m.onnx", text), *STATE)


def test_a_batch_that_mixes_up_its_states_fails(tagger, tmp_path):
    """Node is given a module that reverses the list of states before each batch."""
    (tmp_path / "spoil.mjs").write_text("""
    const { Instance } = WebAssembly;
    WebAssembly.Instance = function (module) {
      const exports = { ...new Instance(module).exports };
      const name = Object.keys(exports).find((key) => key.includes("_step_batch_"));
      const step = exports[name];
      exports[name] = (states, count, ...rest) => {
        new Uint32Array(exports.memory.buffer, states, count).reverse();
        return step(states, count, ...rest);
      };
      return { exports };
    };""")
    env = os.environ | {"NODE_OPTIONS": f"--import={(tmp_path / 'spoil.mjs').as_uri()}"}
    done = run(RNNC, "verify", tagger, *STATE, "--target", "wasm32", status=1, env=env)
    assert "FAILED  step_batch" in done.stdout
    assert "but a single step gives" in done.stderr


def test_run_calls_one_stream(tagger, tmp_path):
    assert "no use for --step-batch" in rnnc("run", tagger, *STATE, "-o", tmp_path, status=2).stderr


def test_bench_counts_the_work_of_a_whole_batch(tagger):
    def count(streams):
        flags = [*STATE, "--target", "cortex-m4", "--at", "time=2", "--streams", streams, "--json"]
        report = json.loads(rnnc("bench", tagger, *flags).stdout)
        assert report["streams"] == streams
        return report["instructions"]

    assert 1.8 < count(8) / count(4) < 2.1


def test_bench_times_a_stream_in_a_batch(tagger):
    assert "for each of its 64 streams" in rnnc("bench", tagger, *STATE, "--seconds", 0).stdout
    assert "needs --step-batch" in rnnc("bench", tagger, "--streams", 2, status=2).stderr
    assert "on a GPU" in rnnc("bench", tagger, *STATE, "--target", "sm_86", status=2).stderr
