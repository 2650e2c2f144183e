"""Scores many sensor series on a Dask cluster, and lists those that behave oddly.

Each sensor reports a noisy tone. The LSTM of examples/denoise follows the tone, so a sensor that
it cannot follow, and whose readings stay far from the cleaned ones, is likely to be faulty.

The model travels to the workers as a pickle, and each compiles it for its own CPU. They need
`rnnc` installed, and no compiler or shared disk.
"""

import argparse
import contextlib
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster, get_worker
from numpy.typing import NDArray

import rnnc

MODEL = Path(__file__).resolve().parents[1] / "denoise/denoise.onnx"
SAMPLES = 2000
# Sensors that share a call share each pass over the weights.
SENSORS_PER_TASK = 50


def read_series(sensor: int) -> NDArray[np.float32]:
    """Stands in for a read from storage. Every 97th sensor starts to rattle halfway through."""
    rng = np.random.default_rng(sensor)
    series = np.sin(rng.uniform(0.15, 0.5) * np.arange(SAMPLES)) + rng.normal(0, 0.4, SAMPLES)
    if sensor % 97 == 96:
        series[SAMPLES // 2 :] += rng.normal(0, 0.8, SAMPLES // 2)
    return np.asarray(series, np.float32)


def score(sensors: range, model: rnnc.Model) -> tuple[str, NDArray[np.float32]]:
    """Runs on a worker. Returns its address, and how far each series is from its clean self."""
    noisy = np.stack([read_series(sensor) for sensor in sensors], axis=1)[..., None]
    zeros = np.zeros((1, len(sensors), 32), np.float32)
    feeds = {"h": zeros, "c": zeros}
    clean = np.empty_like(noisy)
    for t in range(SAMPLES):
        feeds["noisy"] = noisy[t : t + 1]
        clean[t : t + 1], feeds["h"], feeds["c"] = model.run(None, feeds)
    return get_worker().address, np.sqrt(np.mean((noisy - clean) ** 2, axis=(0, 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sensors", type=int, default=400)
    parser.add_argument("--scheduler", help="a cluster's address; by default, two local workers")
    options = parser.parse_args()

    # The file was exported for one sensor. A name frees that axis.
    state: list[int | str] = [1, "sensors", 32]
    model = rnnc.compile(MODEL, shape={"noisy": [1, "sensors", 1], "h": state, "c": state})
    every = range(options.sensors)
    tasks = [every[first : first + SENSORS_PER_TASK] for first in every[::SENSORS_PER_TASK]]

    with contextlib.ExitStack() as stack:
        cluster = options.scheduler or stack.enter_context(
            LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
        )
        client = stack.enter_context(Client(cluster))
        shared = client.scatter(model, broadcast=True)
        workers, parts = zip(*client.gather(client.map(score, tasks, model=shared)), strict=True)

    scores = np.concatenate(parts)
    usual = np.median(scores)
    print(f"Scored {len(scores)} series on {len(set(workers))} workers. Odd ones:")
    for sensor in np.flatnonzero(scores > 1.3 * usual):
        print(f"  sensor {sensor}: {scores[sensor] / usual:.1f} times the usual residual")


if __name__ == "__main__":
    main()
