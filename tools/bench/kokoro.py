"""Checks and times Kokoro, a text-to-speech model, beside ONNX Runtime on one thread.

kokoro.py MODEL [RNNC [FLAG...]]    runs build/bin/rnnc by default; the flags go to its compile

MODEL is onnx/model.onnx of onnx-community/Kokoro-82M-v1.0-ONNX on Hugging Face. The phase of its
audio is ill-conditioned, so the spectrogram is compared, against the spread between ONNX Runtime's
own optimisation levels. The durations must be the same. So must the samples, once the model is
given the magnitudes and phases of the harmonic source that ONNX Runtime found.

The phase is ill-conditioned because the model takes it from Fourier bins that hold nothing but
rounding errors. On a Zen 4, for 17 and 62 phonemes, the mean distances between the spectrograms
were 4.4 and 4.9 dB, and the spreads 2.8 and 3.9 dB. Given ONNX Runtime's bins, the samples agreed
to 1e-5 of their peak. The voice is random, since the model's file has none.

Two thirds of rnnc's time go to convolutions; see passes/ShortenConvolutions.cpp. The workspace is
in proportion to the bound on the frames, but a call touches only the part that its frames need.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
Feeds = dict[str, Array]

RATE, MOST_FRAMES, ROUNDS = 24000, 1024, 3
# The phonemes of "Hello world. ", and how often they are said.
PHRASE, REPEATS = [50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 16], [1, 4]
DURATIONS = "/encoder/Cast_output_0"
SOURCE = "/decoder/decoder/generator/Concat_3_output_0"
BOUND = f"--dim=range_length=..{MOST_FRAMES}"
# Two runs that differ only in their rounding are about equally far apart, but not exactly.
MOST_SPREADS = 2.0
Level = onnxruntime.GraphOptimizationLevel


def make_feeds(repeats: int) -> Feeds:
    """The model comes without voices, so the style is random."""
    return {
        "input_ids": np.array([[0, *PHRASE * repeats, 0]]),
        "style": np.random.default_rng(0).normal(0, 0.2, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }


class Compiled:
    """The model as a shared library, with a workspace that is kept between calls."""

    def __init__(self, rnnc: str, model: Path, flags: tuple[str, ...]) -> None:
        folder = model.parent / "out"
        command = [rnnc, "compile", str(model), "-o", str(folder), "--name=net", "--shared"]
        start = time.perf_counter()
        child = subprocess.Popen([*command, BOUND, *flags])
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit("the compile failed")
        self.seconds, self.peak_bytes = time.perf_counter() - start, usage.ru_maxrss * 1024
        self.library = ctypes.CDLL(str(folder / "libnet.so"))
        self.library.net_workspace_size.restype = ctypes.c_size_t
        self.workspace = np.empty(0, np.uint8)

    def __call__(self, feeds: Feeds) -> tuple[Array, Array]:
        def struct(*words: int) -> Any:
            return (ctypes.c_size_t * 16)(*words)

        tokens = feeds["input_ids"].size
        inputs = struct(*(value.ctypes.data for value in feeds.values()), tokens)
        if (size := self.library.net_workspace_size(inputs)) != self.workspace.size:
            self.workspace = np.empty(size, np.uint8)
        audio, durations = np.empty(MOST_FRAMES * 600, np.float32), np.empty(tokens, np.int64)
        length = np.empty((), np.int64)
        outputs = struct(audio.ctypes.data, durations.ctypes.data, length.ctypes.data)
        if status := self.library.net_run(
            inputs, outputs, struct(self.workspace.ctypes.data, size)
        ):
            sys.exit(f"the call gives the status {status}")
        return audio[: int(length)], durations


def open_peer(model: Path, level: Any) -> Callable[[Feeds], tuple[Array, Array]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = level
    runtime = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def call(feeds: Feeds) -> tuple[Array, Array]:
        audio, durations = runtime.run(None, feeds)
        return audio.ravel(), durations.ravel()

    return call


def measure_distance(a: Array, b: Array) -> float:
    """The mean difference between two spectrograms, in decibels."""

    def transform(audio: Array) -> Array:
        frames = np.lib.stride_tricks.sliding_window_view(audio, 1024)[::256]
        return 20 * np.log10(np.abs(np.fft.rfft(frames * np.hanning(1024))) + 1e-5)

    return float(np.abs(transform(a) - transform(b)).mean())


def verify_with_source(rnnc: str, path: str, folder: Path, flags: tuple[str, ...]) -> int:
    """Make the ill-conditioned tensor an input, and compare the samples."""
    model, feeds = onnx.load(path), make_feeds(REPEATS[0])
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(SOURCE))
    audio, source = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    model.graph.output.pop()
    for node in model.graph.node:
        node.input[:] = ["source" if name == SOURCE else name for name in node.input]
    axes = [1, source.shape[1], "columns"]
    model.graph.input.append(onnx.helper.make_tensor_value_info("source", 1, axes))
    onnx.save(model, folder / "given.onnx")
    np.savez(folder / "data.npz", allow_pickle=False, waveform=audio, source=source, **feeds)
    command = [rnnc, "verify", str(folder / "given.onnx"), f"--data={folder / 'data.npz'}"]
    return subprocess.call([*command, BOUND, "--tolerance=1e-4", *flags])


def time_call(function: Callable[[Feeds], object], feeds: Feeds) -> float:
    start = time.perf_counter()
    function(feeds)
    return time.perf_counter() - start


def main(path: str, rnnc: str = "build/bin/rnnc", *flags: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        model, copy = onnx.load(path), Path(folder) / "kokoro.onnx"
        model.graph.output.append(onnx.helper.make_empty_tensor_value_info(DURATIONS))
        onnx.save(model, copy)
        failures = verify_with_source(rnnc, path, Path(folder), flags)
        ours = Compiled(rnnc, copy, flags)
        fast, plain = open_peer(copy, Level.ORT_ENABLE_ALL), open_peer(copy, Level.ORT_DISABLE_ALL)

    print(f"The compile takes {ours.seconds:.0f} s and {ours.peak_bytes / 1e9:.1f} GB.\n")
    print("| Tokens | Audio | rnnc | ONNX Runtime | Ratio | Workspace | Distance | Spread |")
    print("|---|---|---|---|---|---|---|---|")
    for feeds in map(make_feeds, REPEATS):
        (audio, durations), (wanted, wanted_durations) = ours(feeds), fast(feeds)
        if not np.array_equal(durations, wanted_durations) or audio.shape != wanted.shape:
            sys.exit(f"the durations are {durations}, and not {wanted_durations}")
        distance = measure_distance(audio, wanted)
        spread = measure_distance(plain(feeds)[0], wanted)
        failures += not distance <= MOST_SPREADS * spread
        rounds = [[time_call(side, feeds) for side in (ours, fast)] for _ in range(ROUNDS)]
        own, peer = np.min(rounds, axis=0)
        print(
            f"| {durations.size} | {audio.size / RATE:.1f} s | {own:.2f} s | {peer:.2f} s "
            f"| {peer / own:.2f} | {ours.workspace.size / 1e6:.0f} MB "
            f"| {distance:.2f} dB | {spread:.2f} dB |",
            flush=True,
        )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
