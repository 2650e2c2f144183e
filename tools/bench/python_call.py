"""Times one step of the example model from Python, with rnnc and with ONNX Runtime."""

import timeit
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

import rnnc

MODEL = Path(__file__).resolve().parents[2] / "examples/denoise/denoise.onnx"
CALLS, ROUNDS = 2000, 50


def main() -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(MODEL, options)
    feeds = {x.name: np.full(x.shape, 0.5, np.float32) for x in session.get_inputs()}
    stream = rnnc.compile(MODEL, state={"h": "next_h", "c": "next_c"}).stream()
    calls = {
        f"ONNX Runtime {onnxruntime.__version__}": partial(session.run, None, feeds),
        "Model.run": partial(rnnc.compile(MODEL).run, None, feeds),
        "Stream.run": partial(stream.run, None, {"noisy": feeds["noisy"]}),
    }
    # Taking turns spreads a noisy neighbour over all three.
    rounds = [[timeit.timeit(call, number=CALLS) for call in calls.values()] for _ in range(ROUNDS)]
    for name, seconds in zip(calls, np.min(rounds, axis=0), strict=True):
        print(f"{name:20} {seconds / CALLS * 1e6:5.1f} µs")


if __name__ == "__main__":
    main()
