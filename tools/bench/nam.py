"""Times Neural Amp Modeler's WaveNets, with random weights, as multiples of real time.

nam.py [RNNC [FLAG...]]    runs build/bin/rnnc by default; the flags go to `rnnc bench`

The presets have 13,802, 6,554 and 3,026 weights, and use the exact tanh. The standard one is bound
by its multiply-adds and its tanh. Keeping the layers' histories takes about a tenth of its time.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

RATE, BLOCK, TAPS = 48000, 64, 3
OCTAVES = [2**n for n in range(10)]
# The trainer's presets: for each of two arrays, its channels and its dilations.
PRESETS = {
    "standard": [(16, OCTAVES), (8, OCTAVES)],
    "lite": [(12, OCTAVES[:7]), (6, OCTAVES[7:] + OCTAVES)],
    "feather": [(8, OCTAVES[:7]), (4, OCTAVES[7:] + OCTAVES)],
}


def make_file(preset: list[tuple[int, list[int]]]) -> dict[str, Any]:
    widths = [1, *(channels for channels, _ in preset), 1]
    arrays, count = [], 2  # The last head's bias, and the scale.
    for index, (channels, dilations) in enumerate(preset):
        inputs, head = widths[index], widths[index + 2]
        arrays.append(
            {"input_size": inputs, "condition_size": 1, "channels": channels, "head_size": head}
            | {"kernel_size": TAPS, "dilations": dilations, "activation": "Tanh"}
            | {"gated": False, "head_bias": index == len(preset) - 1}
        )
        count += channels * (inputs + head + len(dilations) * ((TAPS + 1) * channels + 3))
    return {
        "version": "0.5.4",
        "architecture": "WaveNet",
        "config": {"layers": arrays, "head": None, "head_scale": 0.02},
        "weights": np.random.default_rng(0).uniform(-0.2, 0.2, count).tolist(),
        "sample_rate": RATE,
    }


def main(rnnc: str = "build/bin/rnnc", *flags: str) -> None:
    print("| Preset | Weights | Blocks | Microseconds | Times real time |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, preset in PRESETS.items():
            path, file = Path(folder) / f"{name}.nam", make_file(preset)
            path.write_text(json.dumps(file))
            for blocks, more in {
                "Fixed": [f"--dim=steps={BLOCK}"],
                "Any size": [f"--at=steps={BLOCK}"],
            }.items():
                command = [rnnc, "bench", str(path), "--stream=x=0", "--json", *more, *flags]
                seconds = json.loads(subprocess.check_output(command))["best_nanoseconds"] / 1e9
                cells = f"{seconds * 1e6:.1f} | {BLOCK / RATE / seconds:.0f}"
                print(f"| {name} | {len(file['weights']):,} | {blocks} | {cells} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
