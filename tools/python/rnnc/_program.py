"""A model's machine code, loaded into this process."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rnnc import _native
from rnnc._compiler import compile_to, runs_in_process
from rnnc._errors import CompileError, RunError
from rnnc._forks import temporary_folder
from rnnc._options import Flags, get_value
from rnnc._source import Source

Array = NDArray[Any]
Feeds = Mapping[str, ArrayLike]


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output, described as by ONNX Runtime's NodeArg."""

    __module__ = "rnnc"

    name: str
    dtype: np.dtype[Any]
    # A string stands for an extent that is chosen at run time.
    shape: list[int | str]

    @property
    def type(self) -> str:
        """The type as ONNX spells it, such as "tensor(float)"."""
        name = self.dtype.name
        return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(name, name) })"


def _format_shape(shape: Sequence[int | str]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def _quote(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names)) or "none"


def _convert(value: ArrayLike, port: TensorInfo) -> Array:
    """Floats are rounded, and all values must fit."""
    try:
        given = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise RunError(f"input '{port.name}' is not an array: {error}") from None
    if given.dtype.kind not in ("biuf" if port.dtype.kind == "f" or not given.size else "biu"):
        raise RunError(f"input '{port.name}' is {given.dtype}, but the model takes {port.dtype}")
    with np.errstate(over="ignore"):
        array = np.require(given, port.dtype, ["C", "A"])
    if not np.can_cast(given.dtype, port.dtype):
        lost = np.isinf(array) != np.isinf(given) if port.dtype.kind == "f" else array != given
        if lost.any():
            raise RunError(
                f"input '{port.name}' has a value that does not fit {port.dtype}: {given[lost][0]}"
            )
    return array


class Program:
    """One compilation. Calls may come from several threads at once."""

    def __init__(self, source: Source, flags: Flags) -> None:
        target = get_value(flags, "target", "native")
        self._library: _native.Library | None = None
        self._obstacle = ""
        if not runs_in_process(target):
            self._obstacle = f"this process cannot run code for {target}"
        elif flags.get("external_weights"):
            self._obstacle = "the model was compiled without its weights"

        with temporary_folder() as folder:
            shared: Flags = {} if self._obstacle else {"shared": ("--shared",)}
            warnings = compile_to(folder, source, flags | shared)
            # Those about the files do not concern a user who never sees them.
            self.warnings = [text for text in warnings if not text.startswith(str(folder))]
            self.manifest: dict[str, Any] = json.loads(next(folder.glob("*.json")).read_bytes())
            self.inputs, self.outputs = (
                [
                    TensorInfo(x["name"], np.dtype(x["dtype"]), x["shape"])
                    for x in self.manifest[key]
                ]
                for key in ("inputs", "outputs")
            )
            if not self._obstacle:
                self._library = self._load(folder, int(get_value(flags, "threads", "1")))
        self._positions = {port.name: index for index, port in enumerate(self.outputs)}
        self._uses_seed = self.manifest["uses_seed"]
        self.is_stateful = bool(self.manifest["state"])
        self.flushes = bool(self.manifest.get("flush"))
        # For each output of a stream that looks ahead: its place, its length's, and its time axis.
        self._cuts = [
            (index, self._positions[length["name"]], port["time_axis"])
            for index, port in enumerate(self.manifest["outputs"])
            for length in self.manifest["outputs"]
            if self.flushes and "time_axis" in port and length.get("length_of") == port["name"]
        ]

    def _load(self, folder: Path, threads: int) -> _native.Library:
        name, dims = self.manifest["name"], self.manifest["dims"]
        codes: dict[int | str, Any] = {dim["name"]: ~index for index, dim in enumerate(dims)}
        inputs = tuple(
            (x.name, x.dtype.kind, x.dtype.itemsize, tuple(codes.get(n, n) for n in x.shape))
            for x in self.inputs
        )
        path = os.fsencode(folder / f"lib{name}.so")
        types, least = tuple(x.dtype for x in self.outputs), tuple(dim["min"] for dim in dims)
        try:
            return _native.Library(path, name, inputs, types, least, threads, np.empty)
        except OSError as error:
            raise CompileError(
                f"cannot load the compiled model: {error}\n"
                "  note: TMPDIR must name a folder from which programs may run"
            ) from None

    def get_library(self) -> _native.Library:
        if self._library is None:
            raise RunError(f"{self._obstacle}; it can only be saved")
        return self._library

    def make_state(self) -> bytearray:
        state = bytearray(self.manifest["bytes"]["state"])
        self.get_library().reset(state)
        return state

    def view_state(self, state: bytearray) -> list[tuple[dict[str, Any], Array]]:
        """Each field of the state, as the manifest describes it, with a view of its elements."""
        fields = []
        for field in self.manifest["state"] + self.manifest["draw_counters"]:
            flat = np.frombuffer(state, field["dtype"], math.prod(field["shape"]), field["offset"])
            fields.append((field, flat.reshape(field["shape"])))
        return fields

    def call(
        self, feeds: Feeds, state: bytearray | None, seed: int | None, is_last: bool = False
    ) -> list[Array]:
        """The last chunk of a stream that looks ahead goes to NAME_flush."""
        if seed is None:
            seed = int.from_bytes(os.urandom(8)) if self._uses_seed else 0
        library = self._library or self.get_library()
        enter = library.flush if is_last and self.flushes else library.call
        result = enter(feeds, state, seed)
        if not isinstance(result, list):
            arrays, extents = self._conform(feeds)
            if result == _native.UNFIT:
                result = enter(arrays, state, seed)
            if not isinstance(result, list):
                raise RunError(self._explain(result, extents))
        for index, length, axis in self._cuts:
            result[index] = result[index][(*[slice(None)] * axis, slice(result[length].item()))]
        return result

    def add_empty_chunk(self, feeds: Feeds) -> Feeds:
        """Gives the streamed inputs no steps, unless the feeds have any of them."""
        ports = [x for x in self.manifest["inputs"] if "time_axis" in x]
        if not isinstance(feeds, Mapping) or any(x["name"] in feeds for x in ports):
            return feeds
        least = {dim["name"]: dim["min"] for dim in self.manifest["dims"]}
        empty = {
            x["name"]: np.zeros([least.get(n, n) for n in x["shape"]], x["dtype"]) for x in ports
        }
        if any(chunk.size for chunk in empty.values()):
            raise RunError("the chunks have a fixed length, so flush needs the last one")
        return {**feeds, **empty}

    def find_outputs(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise TypeError(f"the outputs are a list of names, as in [{names!r}], or None")
        try:
            return [self._positions[name] for name in names]
        except KeyError as error:
            known = _quote(list(self._positions))
            raise RunError(f"there is no output {error}; the outputs are {known}") from None

    def _conform(self, feeds: Feeds) -> tuple[dict[str, Array], dict[str, int]]:
        """Arrays that the library takes, and the extent of each free axis."""
        if not isinstance(feeds, Mapping):
            raise TypeError(f"the inputs are a dict from names to arrays, not {type(feeds)}")
        names = [port.name for port in self.inputs]
        for name in feeds:
            if any(field.get("name") == name for field in self.manifest["state"]):
                raise RunError(f"{name!r} is state; set it through model.stream().state")
            if name not in names:
                raise RunError(f"there is no input {name!r}; the inputs are {_quote(names)}")
        if missing := [name for name in names if name not in feeds]:
            raise RunError(f"no value is given for {_quote(missing)}")

        arrays = {port.name: _convert(feeds[port.name], port) for port in self.inputs}
        extents: dict[str, int] = {}
        for port in self.inputs:
            given, detail = arrays[port.name].shape, ""
            fits = len(given) == len(port.shape)
            for axis, size in zip(port.shape, given, strict=False):
                if isinstance(axis, int):
                    fits &= axis == size
                elif extents.setdefault(axis, size) != size:
                    fits, detail = False, f", and {axis} is {extents[axis]} elsewhere"
            if not fits:
                raise RunError(
                    f"input '{port.name}' is given as {_format_shape(given)}, "
                    f"but the model takes {_format_shape(port.shape)}{detail}"
                )
        return arrays, extents

    def _explain(self, status: int, extents: dict[str, int]) -> str:
        for dim in self.manifest["dims"]:
            if not dim["min"] <= (size := extents.get(dim["name"], dim["min"])) <= dim["max"]:
                return f"{dim['name']} is {size}, but must be from {dim['min']} to {dim['max']}"
        lines = [_native.status_text(status)]
        if status == _STATUS_EXTENT:
            lines += (f"{name} is {size}" for name, size in extents.items())
            lines += (f"the model requires: {text}" for text in self.manifest["requirements"])
        return "\n  note: ".join(lines)


_STATUS_EXTENT = 2
# A worker that unpickles a model for each task should compile it only once.
_RECENT_COUNT = 4
_recent: dict[object, Program] = {}


def get_program(source: Source, flags: Flags) -> Program:
    # No lock, which a fork could inherit held: at worst, two threads both compile.
    key = (source.digest, *sorted(item for item in flags.items() if item[1]))
    known = _recent.pop(key, None)
    program = _recent[key] = known or Program(source, flags)
    for stale in list(_recent)[:-_RECENT_COUNT]:
        _recent.pop(stale, None)
    return program
