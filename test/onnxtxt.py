"""Turns a file of models in ONNX's text format into input for rnnc.

  import FILE [FLAG...]   print what `rnnc compile --emit layers` says of each model
  save FILE FOLDER        write each model to FOLDER/GRAPH_NAME.onnx

A lit test calls these as `%import %s [FLAG...]` and `%onnx %s FOLDER`. It can also call `%python`,
`rnnc`, `rnnc-opt` and LLVM's tools. Starting Python takes a second, so keep related models in one
file, with a line of `# -----` between them:

  # RUN: %import %s | FileCheck %s

  # CHECK-LABEL: model fixed_length:
  # CHECK: math.tanh
  # FLAGS: --dim time=5
  fixed_length (float[time, 4] x) => (float[time, 4] y) { y = Tanh(x) }

A model with no `<...>` header has opset 17. These comments apply to the model that they stand by:

  # FLAGS: FLAG...      more flags for rnnc; an `--emit` chooses another level
  # WEIGHTS: INPUT...   turns these inputs into random weights
  # REFUSED             rnnc must exit with status 1 or 2; any other failure fails the test
"""

import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.numpy_helper
import onnx.parser

DEFAULT_HEADER = '<ir_version: 8, opset_import: ["" : 17]>'


@dataclass
class Entry:
    """One model of the file, and how to compile it."""

    model: onnx.ModelProto
    flags: list[str]
    refused: bool

    def save(self, folder: Path) -> Path:
        path = folder / f"{self.model.graph.name}.onnx"
        path.write_bytes(self.model.SerializeToString())
        return path


def draw_weights(graph: onnx.GraphProto, names: list[str]) -> None:
    """Turn the inputs that have these names into initializers of small random numbers."""
    random = np.random.default_rng(0)
    for port in [port for port in graph.input if port.name in names]:
        shape = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
        values = random.uniform(-0.1, 0.1, shape).astype(np.float32)
        graph.initializer.append(onnx.numpy_helper.from_array(values, port.name))
        graph.input.remove(port)


def parse_model(text: str) -> onnx.ModelProto:
    """Parse one model, whose header may be left out."""
    body = re.sub(r"(?m)^\s*#.*$", "", text).strip()
    model = onnx.parser.parse_model(body if body.startswith("<") else f"{DEFAULT_HEADER}\n{body}")
    draw_weights(model.graph, " ".join(re.findall(r"(?m)^\s*# WEIGHTS:(.*)$", text)).split())
    return model


def read_entries(path: Path) -> list[Entry]:
    return [
        Entry(
            parse_model(text),
            shlex.split(" ".join(re.findall(r"(?m)^\s*# FLAGS:(.*)$", text))),
            re.search(r"(?m)^\s*# REFUSED\s*$", text) is not None,
        )
        for text in re.split(r"(?m)^# -----+\s*$", path.read_text())
        if re.search(r"(?m)^\s*[^#\s]", text)
    ]


def import_entry(entry: Entry, flags: list[str], folder: Path) -> bool:
    """Print the model's diagnostics and IR; return whether rnnc ended as the file expects."""
    name = entry.save(folder).name
    flags = entry.flags + flags
    if not any(flag.startswith("--emit") for flag in flags):
        flags += ["--emit", "layers"]
    done = subprocess.run(
        ["rnnc", "compile", name, *flags], cwd=folder, capture_output=True, text=True, check=False
    )
    print(f"model {entry.model.graph.name}:\n{done.stderr}{done.stdout}")
    if done.returncode in ((1, 2) if entry.refused else (0,)):
        return True
    print(f"{name}: unexpected exit status {done.returncode}\n{done.stderr}", file=sys.stderr)
    return False


def main(arguments: list[str]) -> int:
    match arguments:
        case ["import", file, *flags]:
            with tempfile.TemporaryDirectory() as scratch:
                results = [import_entry(e, flags, Path(scratch)) for e in read_entries(Path(file))]
            return int(not all(results))
        case ["save", file, folder]:
            Path(folder).mkdir(parents=True, exist_ok=True)
            for entry in read_entries(Path(file)):
                entry.save(Path(folder))
            return 0
        case _:
            print(__doc__, file=sys.stderr)
            return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
