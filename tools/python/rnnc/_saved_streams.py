"""The state of a stream in a pickle, which another build may have written."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnc._errors import RunError
from rnnc._feeds import Array, Feeds
from rnnc._program import Program

# The C names of the fields that only the option `stream` knows the meaning of start so.
_FOUND = "found_"
# A ring has time as its first axis. Its name says which axis that was in the first release.
_RING = re.compile(r"found_ring(\d+)_")


@dataclass(frozen=True)
class StoredHeads:
    """A pickle of the first release holds what the heads answered, but not the frame they read.

    So these answers stand in for the model's until a frame comes.
    """

    streamed_input: str
    answers: dict[int, Array]

    def stand_in(self, feeds: Feeds, outputs: list[Array]) -> bool:
        """Overwrites the heads of an empty chunk. Returns whether the chunk was one."""
        if np.size(feeds[self.streamed_input]):
            return False
        for index, answer in self.answers.items():
            outputs[index][...] = answer
        return True


def knows_position(saved: dict[str, Any]) -> bool:
    """Whether the stream has counted its steps, as a flush needs. The first release did not."""
    return "answers" not in saved and saved.get("knows_position", True)


def save_state(program: Program, state: bytearray, heads: StoredHeads | None) -> dict[str, Any]:
    # Pickles outlive releases: these keys keep their meaning.
    fields = program.view_state(state)
    return {
        "fingerprint": program.manifest["fingerprint"],
        "bytes": bytes(state),
        "state": {field["name"]: view for field, view in fields if "name" in field},
        "added": {
            field["c_name"]: view
            for field, view in fields
            if "name" not in field and not _is_found(field)
        },
        "heads": (heads.streamed_input, heads.answers) if heads else None,
    }


def load_state(program: Program, state: bytearray, saved: dict[str, Any]) -> StoredHeads | None:
    """Fills a state that has been reset. A field that the pickle lacks stays so."""
    fields = program.view_state(state)
    is_first_release = "answers" in saved
    if saved["fingerprint"] == program.manifest["fingerprint"]:
        state[:] = saved["bytes"]
    elif not any(_is_found(field) for field, _ in fields):
        for field, view in fields:
            if "name" in field:
                view[...] = saved["state"][field["name"]]
            else:
                view[...] = saved.get("added", {}).get(field["c_name"], view)
    elif not (is_first_release and _load_first_fields(program, state, saved["bytes"])):
        raise RunError(
            "the stream was saved under another CPU or release, and the state that the "
            "option 'stream' finds suits only one build; to move streams, fix the target"
        )

    if not is_first_release:
        return StoredHeads(*saved["heads"]) if saved["heads"] else None
    if not saved["answers"]:
        return None
    streamed = next(port.name for port in program.inputs if "steps" in port.shape)
    return StoredHeads(streamed, saved["answers"])


def _is_found(field: dict[str, Any]) -> bool:
    return "name" not in field and field["c_name"].startswith(_FOUND)


def _load_first_fields(program: Program, state: bytearray, saved: bytes) -> bool:
    """The first release had only the paired and the found fields, and found no float64 ones."""
    places, end, widest = [], 0, 1
    for field, view in program.view_state(state):
        if "name" in field or _is_found(field):
            is_widened = _is_found(field) and view.dtype == np.float64
            dtype = np.dtype(np.float32) if is_widened else view.dtype
            end += -end % dtype.itemsize
            ring = _RING.match(field["c_name"]) if _is_found(field) else None
            places.append((np.moveaxis(view, 0, int(ring[1])) if ring else view, dtype, end))
            end += max(view.size, 1) * dtype.itemsize
            widest = max(widest, dtype.itemsize)
    if len(saved) != end + -end % widest:
        return False
    for view, dtype, offset in places:
        view[...] = np.frombuffer(saved, dtype, view.size, offset).reshape(view.shape)
    return True
