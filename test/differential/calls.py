"""What `rnnc verify` cannot check: stray accesses, shared buffers, and many streams in one call."""

from pathlib import Path

import numpy as np

from batches import check_streams
from differential.cases import Case
from harness import Library, Status, Tensors, assert_close
from look_ahead import feed


def check_overlaps(library: Library, inputs: Tensors, expected: Tensors) -> None:
    """An output that lies on an input gives the right numbers, or is refused."""
    for source in inputs:
        for result, wanted in expected.items():
            call = library.prepare(inputs)
            shared = call.inputs[source]
            assert shared is not None
            if (shared.size, shared.dtype) == (wanted.size, wanted.dtype):
                call.outputs[result] = shared.reshape(wanted.shape)
                if (status := call.invoke()) != Status.OVERLAP:
                    assert status == Status.OK
                    for name, value in expected.items():
                        message = f"{name}, with {result} on {source}"
                        np.testing.assert_array_equal(call.outputs[name], value, message)


def check_flush(library: Library, inputs: Tensors, expected: Tensors, tolerance: float) -> None:
    """Chunks of one step, and then a flush of none, give the whole model's answer."""
    port = next(port for port in library.manifest["inputs"] if "time_axis" in port)
    length = inputs[port["name"]].shape[port["time_axis"]]
    empty = [length] * (library.manifest["dims"][0]["min"] == 0)
    assert_close(feed(library, inputs, [*range(length + 1), *empty])[0], expected, tolerance)


def call_library(case: Case, expected: list[Tensors], tolerance: float, folder: Path) -> None:
    library = Library(folder / "model.onnx", folder / "library", *case.flags, "--shared")
    if not library.manifest["state"]:
        for inputs, wanted in zip(case.calls, expected, strict=True):
            outputs = library(inputs)
            # An output whose length the run decides is padded, and `verify` has checked it.
            whole = {name: v for name, v in wanted.items() if v.shape == outputs[name].shape}
            assert_close({name: outputs[name] for name in whole}, whole, tolerance)
            check_overlaps(library, inputs, outputs)
        return

    if library.manifest["flush"] and not any("name" in s for s in library.manifest["state"]):
        for inputs, wanted in zip(case.calls, expected, strict=True):
            check_flush(library, inputs, wanted, tolerance)

    def make_inputs(turn: int, stream: int) -> Tensors:
        """Each stream gets the same elements in an order of its own."""
        rng = np.random.default_rng(stream)
        return {
            name: rng.permutation(value.ravel()).reshape(value.shape)
            for name, value in case.calls[turn].items()
        }

    if "--step-batch" in case.flags:
        check_streams(library, make_inputs, (2, 9, 3), tolerance=tolerance)
    else:
        state = library.new_state()
        for inputs in case.calls:
            library(inputs, state)
