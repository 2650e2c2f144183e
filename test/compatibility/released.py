"""What releases of rnnc have promised. Run this file to add today's promises to stored/.

It changes nothing that is there already: that stands for what users have written and kept.
"""

import inspect
import pickle
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from harness import RNNC, Array, Library, rnnc, run
from models import from_text

STORED = Path(__file__).parent / "stored"
COMMANDS = ["compile", "run", "verify", "bench", "inspect", "weights", "targets", "operators"]
# For each step of the rule for C names, and then names that a longer list might reserve.
TENSOR_NAMES = (
    "h0 State_ /enc/input.1 _x unk__7 größe 947 */ class dims NULL size_t INT32_MAX rnnc_x "
    "a.b a/b a_b a_b_2 in out state context time index min max y0 exp signal module final"
)
# It has float64 weights, and an epsilon that the first release took for a weight.
EXACT_HEAD = """guarded = Add(all, tiny)  wide = Cast<to = 11>(guarded)
  product = MatMul(wide, V)  y = Cast<to = 1>(product)"""


def pattern(*shape: int) -> Array:
    """Return numbers from -1 to 1 that depend on no library's random generator."""
    places = np.arange(np.prod(shape), dtype=np.int64) + sum(shape)
    return np.array((places * places * 7919 % 2003 - 1001) / 1024, np.float32).reshape(shape)


@dataclass(frozen=True)
class Case:
    """A recurrent layer with state and a dense head, and how it is compiled."""

    kind: str
    weights: str
    target: str
    # How large the third feature of the input is, with weights to match.
    unit: float = 1
    # Whether the head is one that the first release laid out otherwise than later ones.
    exact: bool = False
    hidden: int = 18

    def __str__(self) -> str:
        suffix = "-uneven" * (self.unit != 1) + "-exact" * self.exact
        return f"{self.kind.lower()}{self.hidden}-{self.weights}-{self.target}{suffix}"

    @property
    def units(self) -> Array:
        return np.array([1, 1, self.unit, *[1] * 6], np.float32)

    @property
    def flags(self) -> list[str]:
        flags = ["--target", self.target, "--weights", self.weights]
        return [*flags, "--external-weights", "--state", "h=hn", "--dim", "time=..4"]

    def save(self, path: Path, gain: float = 1) -> Path:
        hidden, rows = self.hidden, self.hidden * {"LSTM": 4, "GRU": 3}[self.kind]
        text = f"""m (float[time, 1, 9] x, float[1, 1, {hidden}] h)
            => (float[time, 1, 1, 5] y, float[1, 1, {hidden}] hn) {{
          all, hn = {self.kind}<hidden_size = {hidden}>(x, W, R, B, "", h)
          {EXACT_HEAD if self.exact else "y = MatMul(all, V)"}
        }}"""
        shapes = {"W": (1, rows, 9), "R": (1, rows, hidden), "B": (1, 2 * rows), "V": (hidden, 5)}
        tensors = {name: pattern(*shape) * np.float32(gain / 4) for name, shape in shapes.items()}
        tensors["W"] /= self.units
        if self.exact:
            tensors |= {"V": tensors["V"].astype(np.float64), "tiny": np.array(1e-40, np.float32)}
        return from_text(path, text, **tensors)


# The manifests of these do not describe their blobs, since they are the first release's.
FIRST_BLOBS = [
    Case("LSTM", "f32", "x86-64"),
    Case("GRU", "f32", "x86-64", exact=True),
    Case("GRU", "int8", "x86-64"),
    Case("GRU", "f16", "wasm32"),
    Case("LSTM", "int8", "cortex-m4"),
]
BLOBS = [*FIRST_BLOBS, Case("GRU", "int8", "cortex-m4", unit=1e5)]
PICKLED = Case("GRU", "f32", "native")


def save_dilated(path: Path) -> Path:
    """Its two histories are long, and have time on different axes."""
    text = """m (float[1, 8, time] x) => (float[1, 8, frames] y) {
      padded = Pad(x, pads)
      a = Conv<dilations = [150]>(padded, K)
      y = Conv<dilations = [140]>(a, K)
    }"""
    return from_text(path, text, pads=np.array([0, 0, 150, 0, 0, 0]), K=pattern(8, 8, 2))


def save_pooled(path: Path) -> Path:
    """Only at odd lengths does its last window reach the end."""
    text = """m (float[1, 3, 8] x) => (float[1, 3, frames] y) {
      y = MaxPool<kernel_shape = [4], strides = [2], ceil_mode = 1>(x)
    }"""
    return from_text(path, text)


def list_keys(value: Any, path: str) -> Iterator[str]:
    """Yield the path and the type of everything in a JSON value."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from list_keys(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from list_keys(item, f"{path}[]")
    else:
        yield f"{path}: {type(value).__name__}"


def list_command_line() -> Iterator[str]:
    for command in COMMANDS:
        for flag in re.findall(r"(?m)^ +(--?[a-z][a-z\d-]*)", rnnc(command, "--help").stdout):
            yield f"rnnc {command} {flag}"
    for row in rnnc("targets").stdout.split("\n\n")[0].splitlines()[1:]:
        yield f"rnnc --target {row.split()[0]}"


def list_c_names(folder: Path) -> Iterator[str]:
    names = TENSOR_NAMES.split()
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in [*names, "7"]]
    graph = helper.make_graph([helper.make_node("Sum", names, ["7"])], "m", ports[:-1], ports[-1:])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "names.onnx")
    manifest = Library(folder / "names.onnx", folder / "names").manifest
    for port in manifest["inputs"] + manifest["outputs"]:
        yield f"tensor {port['name']} is {port['c_name']}"


def list_compiled(folder: Path) -> Iterator[str]:
    """Yield the files, macros, symbols and manifest keys that some sets of flags give."""
    model = Case("GRU", "f32", "").save(folder / "m.onnx")
    state = "--state h=hn --dim time=..4"
    for label, flags in {
        "plain": "--target x86-64 --dim time=..4",
        "full": f"{state} --external-weights --step-batch --threads 2 --shared --target x86-64",
        "gpu": f"{state} --target sm_80",
        "web": f"{state} --target wasm32 --external-weights",
    }.items():
        library = Library(model, folder / label, *flags.split())
        symbols = run("llvm-nm-22", "-gj", "--defined-only", library.archive).stdout
        found = [
            *(f"file {path.name}" for path in library.folder.iterdir()),
            *re.findall(r"#define NET_\w+", library.header.read_text()),
            *(f"symbol {name}" for name in re.findall(r"(?m)^\w+$", symbols)),
            *list_keys(library.manifest, "manifest"),
        ]
        fingerprint = library.manifest["fingerprint"]
        yield from (f"{label} {line}" for line in found if fingerprint not in line)

    text = "m (float[1, 1, time] x) => (float[1, 1, n] y) { y = Conv<strides = [2]>(x, K) }"
    model = from_text(folder / "strided.onnx", text, K=pattern(1, 1, 3))
    manifest = Library(model, folder / "stream", "--stream", "x=2").manifest
    yield from list_keys(manifest["outputs"], "stream manifest.outputs")

    script = Path(__file__).with_name("list_names.mjs")
    names = run("node", script, folder / "web/net.mjs").stdout.split()
    yield from (f"javascript {name}" for name in names)


def list_python(name: str, value: Any) -> Iterator[str]:
    yield f"python {name}"
    if inspect.isfunction(value):
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
                yield f"python {name}({place}: {parameter.name})"
            elif parameter.kind == parameter.KEYWORD_ONLY:
                yield f"python {name}({parameter.name}=)"
    elif inspect.isclass(value):
        for member in {*vars(value), *inspect.get_annotations(value)}:
            if not member.startswith("_"):
                yield from list_python(f"{name}.{member}", getattr(value, member, None))


def list_names(folder: Path) -> set[str]:
    """Return a line for each name that a program or a script can depend on."""
    names = {*list_command_line(), *list_c_names(folder), *list_compiled(folder)}
    package = import_module("rnnc")
    for name in package.__all__:
        names.update(list_python(name, getattr(package, name)))
    return names


SAMPLER = """m (float[9] x, float[9] h) => (float[9] y, float[9] hn) {
  hn = Add(x, h)  y = RandomUniformLike(x)
}"""


def save_head(path: Path) -> Path:
    """Save a model for --stream, with a head on its last frame."""
    text = """m (float[time, 1, 9] x) => (float[1, 1, 4] y) {
      all = GRU<hidden_size = 4>(x, W, R)  last = Gather(all, end)  y = Exp(last)
    }"""
    return from_text(path, text, W=pattern(1, 12, 9), R=pattern(1, 12, 4), end=np.array(-1))


def store(folder: Path) -> None:
    for case in BLOBS:
        if not (STORED / f"{case}.weights").exists():
            Library(case.save(folder / "m.onnx"), folder, *case.flags)
            for suffix in ("weights", "json"):
                (STORED / f"{case}.{suffix}").write_bytes((folder / f"net.{suffix}").read_bytes())

    path = STORED / "stream.pickle"
    if not path.exists():
        model = PICKLED.save(folder / "m.onnx").read_bytes()
        stream = import_module("rnnc").compile(model, state={"h": "hn"}).stream()
        stream.run(None, {"x": pattern(4, 1, 9)[:2]})
        path.write_bytes(pickle.dumps(stream))

    path = STORED / "stream.state"
    if not path.exists():
        model = PICKLED.save(folder / "m.onnx").read_bytes()
        stream = import_module("rnnc").compile(model, state={"h": "hn"}).stream()
        stream.state["h"][...] = pattern(1, 1, PICKLED.hidden)
        path.write_bytes(stream.save())

    path = STORED / "streams.pickle"
    if not path.exists():
        compile_model = import_module("rnnc").compile
        head = compile_model(save_head(folder / "m.onnx").read_bytes(), stream={"x": 0}).stream()
        head.run(None, {"x": pattern(5, 1, 9)[:3]})
        model = from_text(folder / "m.onnx", SAMPLER).read_bytes()
        sampler = compile_model(model, state={"h": "hn"}).stream()
        sampler.run(None, {"x": pattern(9)})
        path.write_bytes(pickle.dumps((head, sampler)))

    path = STORED / "float64-stream.pickle"
    if not path.exists():
        text = "m (double[time] x) => (double[time] y) { y = CumSum(x, axis) }"
        model = from_text(folder / "m.onnx", text, axis=np.array(0)).read_bytes()
        stream = import_module("rnnc").compile(model, stream={"x": 0}).stream()
        stream.run(None, {"x": np.array([1.5, 2])})
        path.write_bytes(pickle.dumps(stream))

    path = STORED / "dilated-stream.pickle"
    if not path.exists():
        model = save_dilated(folder / "m.onnx").read_bytes()
        stream = import_module("rnnc").compile(model, stream={"x": 2}).stream()
        stream.run(None, {"x": pattern(1, 8, 400)[..., :170]})
        path.write_bytes(pickle.dumps(stream))

    path = STORED / "pooled-stream.pickle"
    if not path.exists():
        model = save_pooled(folder / "m.onnx").read_bytes()
        stream = import_module("rnnc").compile(model, stream={"x": 2}).stream()
        stream.run(None, {"x": pattern(1, 3, 8)[..., :3]})
        path.write_bytes(pickle.dumps(stream))

    path = STORED / "names.txt"
    names = list_names(folder).union(path.read_text().splitlines() if path.exists() else [])
    path.write_text("\n".join(sorted(names)) + "\n")


if __name__ == "__main__":
    sys.path.insert(0, str(Path(RNNC).absolute().parents[1] / "python"))
    with tempfile.TemporaryDirectory() as scratch:
        store(Path(scratch))
