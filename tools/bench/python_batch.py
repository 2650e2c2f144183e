"""Times a step of 1,000 streams of a saved model, from Python and from C, and the model's loading.

Run it with any Python that has rnnc. It needs no other package, and `cc` or the compiler in CC.
Both programs use the same machine code, and take turns. Each figure is the best single call.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import rnnc

PROGRAM = Path(__file__).resolve().parent / "contenders/streams.c"
STREAMS, CALLS = 1000, 10
# A busy neighbour can slow a core for a second, so a small model's turns last longer than that.
LEAST_ROUNDS, LEAST_SECONDS = 10, 3
# The inputs and the units of an LSTM, after which a dense layer gives one number.
SIZES = [(1, 8), (1, 32), (16, 128), (64, 256)]
START = """
import sys, time, numpy
start = time.perf_counter()
import rnnc
imported = time.perf_counter()
rnnc.load(sys.argv[1])
print(imported - start, time.perf_counter() - imported)"""


def read_numbers(*command: object) -> list[float]:
    printed = subprocess.check_output([str(word) for word in command])
    return [float(word) for word in printed.split()]


def make_model(inputs: int, units: int) -> bytes:
    """The file is RTNeural's, since that takes no package to write."""
    rng = np.random.default_rng(0)

    def layer(kind: str, width: int, *shapes: tuple[int, ...]) -> dict[str, object]:
        weights = [(rng.normal(size=shape) / units**0.5).tolist() for shape in shapes]
        return {"type": kind, "activation": "", "shape": [None, None, width], "weights": weights}

    lstm = layer("lstm", units, (inputs, 4 * units), (units, 4 * units), (4 * units,))
    layers = [lstm, layer("dense", 1, (units, 1), (1,))]
    return json.dumps({"in_shape": [None, None, inputs], "layers": layers}).encode()


def time_best(call: Callable[[int], object]) -> float:
    times = []
    for index in range(CALLS):
        start = time.perf_counter_ns()
        call(index)
        times.append(time.perf_counter_ns() - start)
    return min(times)


def race(folder: Path, inputs: int, step_batch: bool) -> list[float]:
    """The nanoseconds of a step in C, in Python, and in Python with new keys at each call."""
    program = folder / "streams"
    macros = [f"-DSTREAMS={STREAMS}", f"-DCALLS={CALLS}", f"-DSTEP_BATCH={step_batch:d}"]
    compiler = [os.environ.get("CC", "cc"), "-O2", *macros, "-I", folder]
    read_numbers(*compiler, PROGRAM, folder / "libnet.a", "-o", program)

    batch = rnnc.load(folder).batch()
    keys = [f"client {index}" for index in range(STREAMS)]
    for key in keys:
        batch.add(key)
    orders = [keys, keys[::-1]]
    feeds = {"x": np.full((STREAMS, 1, inputs), 0.5, np.float32)}
    answers = [batch.run(None, feeds)[0][-1].item() for _ in range(CALLS)]
    rounds: list[tuple[float, float, float]] = []
    end = time.monotonic() + LEAST_SECONDS
    while len(rounds) < LEAST_ROUNDS or time.monotonic() < end:
        in_c, answer = read_numbers(program)
        np.testing.assert_allclose(answer, answers[-1], rtol=1e-6)
        in_python = time_best(lambda _: batch.run(None, feeds))
        chosen = time_best(lambda index: batch.run(None, feeds, keys=orders[index % 2]))
        rounds.append((in_c, in_python, chosen))
    return list(np.min(rounds, axis=0))


def main() -> None:
    os.environ["RNNC_CACHE_SIZE"] = "0"
    # The cores of a shared machine differ in speed, so both programs get the same one.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print("| Units | step_batch | C, µs | Python, µs | Ratio | New keys, µs | Load, ms |")
    print("|--:|---|--:|--:|--:|--:|--:|")
    imports = []
    for inputs, units in SIZES:
        model = rnnc.compile(make_model(inputs, units), stream={"x": 0}, dim={"steps": 1})
        for step_batch in (True, False):
            with tempfile.TemporaryDirectory() as folder:
                model.save(folder, name="net", step_batch=step_batch)
                in_c, in_python, chosen = race(Path(folder), inputs, step_batch)
                importing, loading = read_numbers(sys.executable, "-c", START, folder)
            imports.append(importing)
            print(
                f"| {units} | {'yes' if step_batch else 'no'} | {in_c / 1e3:,.1f} "
                f"| {in_python / 1e3:,.1f} | {in_python / in_c:.2f} | {chosen / 1e3:,.1f} "
                f"| {loading * 1e3:.1f} |"
            )
    print(f"\nImporting rnnc after NumPy takes {min(imports) * 1e3:.0f} ms.")


if __name__ == "__main__":
    main()
