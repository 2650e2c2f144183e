"""A model's machine code, loaded into this process."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rnnc import _native
from rnnc._errors import RunError
from rnnc._feeds import Array, Feeds, TensorInfo, conform, quote
from rnnc._package import Manifest, is_from_first_release
from rnnc._state_bytes import StateFormat

_STATUS_EXTENT = 2


class Program:
    """One compilation. Calls may come from several threads at once.

    It has no library if it is for a target that this process cannot run.
    """

    def __init__(
        self, manifest: Manifest, library: _native.Library | None, warnings: Sequence[str] = ()
    ) -> None:
        self.manifest, self._library, self.warnings = manifest, library, list(warnings)
        self.inputs, self.outputs = (
            [TensorInfo(x["name"], np.dtype(x["dtype"]), x["shape"]) for x in manifest[key]]
            for key in ("inputs", "outputs")
        )
        self._positions = {port.name: index for index, port in enumerate(self.outputs)}
        self._uses_seed = manifest["uses_seed"]
        self.is_stateful = bool(manifest["state"])
        self.state_format = StateFormat(manifest)
        self.flushes = bool(manifest.get("flush"))
        # For each output whose true length is another output, that one's name.
        self.lengths = {x["length_of"]: x["name"] for x in manifest["outputs"] if "length_of" in x}
        # For each output of a stream that looks ahead: its place, its length's, and its time axis.
        self._cuts = [
            (index, self._positions[self.lengths[port["name"]]], port["time_axis"])
            for index, port in enumerate(manifest["outputs"])
            if self.flushes and "time_axis" in port and port["name"] in self.lengths
        ]
        # For an empty chunk, the first release wrote no output that lacks a time axis.
        self._needs_frames = is_from_first_release(manifest) and any(
            dim["name"] == "steps" and dim["min"] == 0 for dim in manifest["dims"]
        )

    def get_library(self) -> _native.Library:
        if self._library is None:
            target = self.manifest["target"]["name"]
            raise RunError(f"this process cannot run code for {target}; it can only be saved")
        return self._library

    def make_state(self) -> bytearray:
        state = bytearray(self.manifest["bytes"]["state"])
        self.get_library().reset(state)
        return state

    def view_state(self, state: bytearray) -> list[tuple[dict[str, Any], Array]]:
        """Each field of the state, as the manifest describes it, with a view of its elements."""
        fields = []
        for field in self.manifest["state"] + self.manifest.get("draw_counters", []):
            flat = np.frombuffer(state, field["dtype"], math.prod(field["shape"]), field["offset"])
            fields.append((field, flat.reshape(field["shape"])))
        return fields

    def call(
        self, feeds: Feeds, state: bytearray | None, seed: int | None, is_last: bool = False
    ) -> list[Array]:
        """The last chunk of a stream that looks ahead goes to NAME_flush."""
        library = self._library or self.get_library()
        enter = library.flush if is_last and self.flushes else library.call
        result = self._enter(enter, feeds, state, None, seed)
        for index, length, axis in self._cuts:
            result[index] = result[index][(*[slice(None)] * axis, slice(result[length].item()))]
        return result

    def call_batch(
        self, feeds: Feeds, addresses: bytes, count: int, seed: int | None
    ) -> list[Array]:
        """Advances the `count` states that `Library.list_addresses` has listed."""
        result = self._enter(self.get_library().call_batch, feeds, addresses, count, seed)
        for index, length, axis in self._cuts:
            longest = result[length].max(initial=0)
            result[index] = result[index][(*[slice(None)] * (axis + 1), slice(longest))]
        return result

    def find_refused(
        self, feeds: Feeds, states: Sequence[bytearray], seed: int | None
    ) -> list[int]:
        """The places of the streams whose inputs fail a batch. Each runs alone, on a copy."""
        try:
            arrays, _ = self._conform(feeds, len(states))
        except RunError:
            return []
        places = []
        for place, state in enumerate(states):
            try:
                self.call({name: x[place, ...] for name, x in arrays.items()}, state.copy(), seed)
            except RunError:
                places.append(place)
        return places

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
            known = quote(self._positions)
            raise RunError(f"there is no output {error}; the outputs are {known}") from None

    def _enter(
        self,
        enter: Callable[[Feeds, Any, int], list[Array] | int],
        feeds: Feeds,
        states: bytearray | bytes | None,
        count: int | None,
        seed: int | None,
    ) -> list[Array]:
        """Calls the library, and once more if the inputs had to be converted first."""
        if seed is None:
            seed = int.from_bytes(os.urandom(8)) if self._uses_seed else 0
        result = enter(feeds, states, seed)
        if not isinstance(result, list):
            arrays, extents = self._conform(feeds, count)
            if result == _native.UNFIT:
                result = enter(arrays, states, seed)
            if not isinstance(result, list):
                raise RunError(self._explain(result, extents))
        if self._needs_frames:
            self._refuse_unwritten(feeds, result, count)
        return result

    def _conform(self, feeds: Feeds, count: int | None) -> tuple[dict[str, Array], dict[str, int]]:
        state_names = [field["name"] for field in self.manifest["state"] if "name" in field]
        return conform(feeds, self.inputs, state_names, count)

    def _refuse_unwritten(self, feeds: Feeds, outputs: list[Array], count: int | None) -> None:
        """This can follow the call, since an empty chunk leaves the state as it is."""
        if self._conform(feeds, count)[1]["steps"] == 0 and any(x.size for x in outputs):
            raise RunError(
                "this library is from rnnc 0.1.0, whose streams give no answer for an empty "
                "chunk; skip such chunks, or compile the model again"
            )

    def _explain(self, status: int, extents: dict[str, int]) -> str:
        if status == _native.UNEVEN:
            return (
                "these inputs give the streams outputs of different shapes, which one array "
                "cannot hold; run such streams in separate calls"
            )
        for dim in self.manifest["dims"]:
            if not dim["min"] <= (size := extents.get(dim["name"], dim["min"])) <= dim["max"]:
                return f"{dim['name']} is {size}, but must be from {dim['min']} to {dim['max']}"
        lines = [_native.status_text(status)]
        if status == _STATUS_EXTENT:
            lines += (f"{name} is {size}" for name, size in extents.items())
            lines += (f"the model requires: {text}" for text in self.manifest["requirements"])
        return "\n  note: ".join(lines)
