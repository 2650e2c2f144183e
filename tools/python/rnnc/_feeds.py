"""Converts the inputs of a call to what the machine code takes, or says what is wrong with them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rnnc._errors import RunError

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


def quote(names: Iterable[str]) -> str:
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


def _check_names(feeds: Feeds, names: list[str], state_names: Sequence[str]) -> None:
    if not isinstance(feeds, Mapping):
        raise TypeError(f"the inputs are a dict from names to arrays, not {type(feeds)}")
    for name in feeds:
        if name in state_names:
            raise RunError(f"{name!r} is state; set it through model.stream().state")
        if name not in names:
            raise RunError(f"there is no input {name!r}; the inputs are {quote(names)}")
    if missing := [name for name in names if name not in feeds]:
        raise RunError(f"no value is given for {quote(missing)}")


def conform(
    feeds: Feeds, ports: list[TensorInfo], state_names: Sequence[str], streams: int | None
) -> tuple[dict[str, Array], dict[str, int]]:
    """Arrays that the library takes, and the extent of each free axis.

    For a batch, `streams` is the extent of the axis that each array has in front.
    """
    _check_names(feeds, [port.name for port in ports], state_names)
    arrays = {port.name: _convert(feeds[port.name], port) for port in ports}
    extents: dict[str, int] = {}
    for port in ports:
        wanted = port.shape if streams is None else [streams, *port.shape]
        given, detail = arrays[port.name].shape, ""
        if streams == 0 and given == (0,):  # An empty list has no other axes to show.
            rest = [extents.get(n, 1) if isinstance(n, str) else n for n in port.shape]
            given = (0, *rest)
            arrays[port.name] = arrays[port.name].reshape(given)
        fits = len(given) == len(wanted)
        for axis, size in zip(wanted, given, strict=False):
            if isinstance(axis, int):
                fits &= axis == size
            elif extents.setdefault(axis, size) != size:
                fits, detail = False, f", and {axis} is {extents[axis]} elsewhere"
        if not fits:
            if streams is not None:
                detail += "\n  note: in a batch, the first axis has one entry for each stream"
            raise RunError(
                f"input '{port.name}' is given as {_format_shape(given)}, "
                f"but the model takes {_format_shape(wanted)}{detail}"
            )
    return arrays, extents
