"""A stream's state as a few bytes of its own, which users keep from one release to the next.

This is version 1. Numbers are little-endian.

    Offset  Bytes  Holds
    0       3      "RNS"
    3       1      The version
    4       4      The CRC-32 of all that follows
    8       4      The CRC-32 of the fields' names, types and shapes, as `_describe` spells them
    12      8      The build's fingerprint, or zeros if the state has no opaque field
    20             The fields without padding, in the order of their descriptions

A field is opaque if it is not a tensor of the `state` option. Only the build that made it knows
what it means. The model's own tensors mean the same in any build, on any target and with any
weights, and so does a count of random draws.
"""

import math
import operator
import zlib
from typing import Any

import numpy as np

from rnnc._errors import RunError
from rnnc._package import Manifest

_MAGIC, _VERSION = b"RNS", b"\1"
_CHECKSUM, _FIELDS, _FINGERPRINT = slice(4, 8), slice(8, 12), slice(12, 20)
_HEADER_SIZE = 20

_WAYS_OUT = (
    "  note: to keep future states through a new training, compile with external_weights=True, "
    "so that new weights leave the build as it is\n"
    "  note: to keep them through any change, let the model take and return its whole state, pair "
    "it with state=, and leave out stream="
)


def _digest(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def _describe(field: dict[str, Any]) -> str:
    name = field["name"] if "name" in field else f"({field['c_name']})"
    return f"{name}: {field['dtype']}[{', '.join(map(str, field['shape']))}]"


def _locate(field: dict[str, Any]) -> slice:
    size = math.prod(field["shape"]) * np.dtype(field["dtype"]).itemsize
    return slice(field["offset"], field["offset"] + size)


def _check_places(places: list[slice], size: int) -> None:
    """The machine code writes all its fields, whatever size an edited manifest may give."""
    ordered = sorted(places, key=lambda place: (place.start, place.stop))
    bounds = [0, *(x for place in ordered for x in (place.start, place.stop)), size]
    if bounds != sorted(map(operator.index, bounds)):
        raise ValueError(f"the fields of the state do not fit side by side in {size} bytes")


class StateFormat:
    """How the states of one model are saved. Raises ValueError for a layout that cannot be."""

    def __init__(self, manifest: Manifest) -> None:
        fields = sorted(manifest["state"] + manifest.get("draw_counters", []), key=_describe)
        self._description = ", ".join(map(_describe, fields))
        self._places = [_locate(field) for field in fields]
        _check_places(self._places, manifest["bytes"]["state"])
        self._size = _HEADER_SIZE + sum(place.stop - place.start for place in self._places)
        self._fields = _digest(self._description.encode())
        self._opaque = [field["c_name"] for field in manifest["state"] if "name" not in field]
        self._fingerprint = bytes.fromhex(manifest["fingerprint"]) if self._opaque else bytes(8)

    def encode(self, state: bytearray) -> bytes:
        body = b"".join([self._fields, self._fingerprint, *(state[x] for x in self._places)])
        return _MAGIC + _VERSION + _digest(body) + body

    def decode(self, saved: bytes | bytearray | memoryview, state: bytearray) -> None:
        """Overwrites the state, or raises RunError and leaves it as it was."""
        if not isinstance(saved, bytes | bytearray | memoryview):
            raise TypeError(f"expected the bytes that Stream.save gave, not {type(saved).__name__}")
        saved = bytes(saved)
        self._check(saved)
        start = _HEADER_SIZE
        for place in self._places:
            end = start + place.stop - place.start
            state[place] = saved[start:end]
            start = end

    def _check(self, saved: bytes) -> None:
        if not saved.startswith(_MAGIC):
            raise RunError("these bytes are not a state that Stream.save gave")
        if len(saved) < _HEADER_SIZE or saved[_CHECKSUM] != _digest(saved[_CHECKSUM.stop :]):
            raise RunError("the saved state is damaged or cut short")
        if saved[3:4] != _VERSION:
            raise RunError(f"the saved state has format {saved[3]}, which needs a later rnnc")
        theirs = saved[_FINGERPRINT]
        if any(theirs) and any(self._fingerprint) and theirs != self._fingerprint:
            raise RunError(
                f"the state was saved by build {theirs.hex()} of a model, and this is build "
                f"{self._fingerprint.hex()}\n"
                f"  note: rnnc added {', '.join(self._opaque)} to the state, so it suits only one "
                "build; other weights, options (such as dispatch), targets or releases make "
                f"another\n{_WAYS_OUT}"
            )
        if saved[_FIELDS] != self._fields or len(saved) != self._size:
            raise RunError(
                f"the state was saved by another model; this one's is {self._description}"
            )
