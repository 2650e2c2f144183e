"""Feeds a stream that looks ahead, as a C program would."""

import itertools
from collections.abc import Sequence

import numpy as np

from harness import Array, Library, Status, Tensors


def get_frames(library: Library, outputs: Tensors, name: str) -> Array:
    """Return the frames in use, with time first."""
    ports = library.manifest["outputs"]
    axis = next(port["time_axis"] for port in ports if port["name"] == name)
    frames = np.moveaxis(outputs[name], axis, 0)
    for port in ports:
        if port.get("length_of") == name:
            frames, spare = np.split(frames, [int(outputs[port["name"]])])
            assert not spare.any()
    return frames


def call(library: Library, inputs: Tensors, state: Array, *, is_last: bool = False) -> Tensors:
    prepared = library.prepare(inputs, state)
    entry = "flush" if is_last and library.manifest["flush"] else "step"
    assert library.function(entry)(*prepared.arguments()) == Status.OK
    return {name: value for name, value in prepared.outputs.items() if value is not None}


def feed(library: Library, inputs: Tensors, cuts: Sequence[int]) -> tuple[Tensors, list[int]]:
    """Return the joined frames and the last heads, and how many frames each call gave."""
    state = library.new_state()
    axes = {port["name"]: port.get("time_axis") for port in library.manifest["inputs"]}
    calls = []
    for number, (start, end) in enumerate(itertools.pairwise(cuts), 2):
        chunk = {
            name: value if axes[name] is None else value.take(range(start, end), axes[name])
            for name, value in inputs.items()
        }
        calls.append(call(library, chunk, state, is_last=number == len(cuts)))
    if library.manifest["flush"]:
        assert (state == library.new_state()).all()
    results: Tensors = {}
    counts: list[int] = []
    for port in library.manifest["outputs"]:
        name = port["name"]
        if "time_axis" in port:
            parts = [get_frames(library, outputs, name) for outputs in calls]
            results[name] = np.moveaxis(np.concatenate(parts), 0, port["time_axis"])
            counts = [len(part) for part in parts]
        elif "length_of" not in port:
            results[name] = calls[-1][name]
    return results, counts
