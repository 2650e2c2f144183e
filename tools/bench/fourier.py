"""Times real transforms with rnnc and with FFTW's measured plans, on one thread.

It needs FFTW's single-precision library, as in Debian's libfftw3-dev. Flags go to `rnnc bench`.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import onnx.parser

HERE = Path(__file__).resolve().parent
RNNC = os.environ.get("RNNC", HERE.parents[1] / "build/bin/rnnc")
# The points of a frame, and the frames of a call.
SIZES = [(256, 1), (320, 1), (512, 1), (960, 1), (1024, 1), (400, 100), (512, 100), (65536, 1)]
ROUNDS = 3


def read_output(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def save_transform(path: Path, points: int, frames: int) -> None:
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
      m (float[{frames}, {points}, 1] x) => (float[] y) {{ y = DFT<onesided = 1>(x) }}"""
    onnx.save(onnx.parser.parse_model(text), path)


def main() -> None:
    print("| Points | Frames | rnnc, µs | FFTW, µs | Speed-up |\n|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        model, peer = Path(folder, "m.onnx"), Path(folder, "fftw")
        read_output("cc", "-O2", HERE / "contenders/fftw.c", "-lfftw3f", "-o", peer)
        for points, frames in SIZES:
            save_transform(model, points, frames)
            bench = RNNC, "bench", model, "--json", "--seconds", 0.1, *sys.argv[1:]
            ours, theirs = [], []
            for _ in range(ROUNDS):
                ours.append(json.loads(read_output(*bench))["nanoseconds"] / 1000)
                theirs.append(float(read_output(peer, points, frames)) / 1000)
            own, other = statistics.median(ours), statistics.median(theirs)
            print(f"| {points:,} | {frames} | {own:.3g} | {other:.3g} | {other / own:.1f}x |")


if __name__ == "__main__":
    main()
