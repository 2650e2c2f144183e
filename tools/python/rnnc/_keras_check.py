"""Compares a compiled export with its Keras model."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rnnc._errors import ExportError, RunError
from rnnc._exports import describe_difference
from rnnc._feeds import Array
from rnnc._keras_export import Export, get_ports, map_tensors
from rnnc._keras_graph import Expectations, flatten, to_numpy
from rnnc._model import Model

# For the free axes. None stands for the size that Keras declares, where an option has freed it.
_LENGTHS = (None, 1, 7, 100)
_MOST_BATCH = 3
_MASKED_SHARE = 0.3


def _draw(random: np.random.Generator, shape: list[int], dtype: Any, hint: Expectations) -> Array:
    if hint.vocabulary or dtype.kind != "f":
        values, steps = random.integers(hint.vocabulary or 2, size=shape).astype(float), shape
    else:
        values, steps = hint.mean + hint.spread * random.uniform(-1, 1, shape), shape[:-1]
    if hint.mask_value is not None:
        values[random.random(steps) < _MASKED_SHARE] = hint.mask_value
    return values.astype(dtype)


def _draw_trials(compiled: Model, export: Export, tensors: list[Any]) -> Iterator[list[Array]]:
    random = np.random.default_rng(0)
    bounds = {dim["name"]: (dim["min"], dim["max"]) for dim in compiled.manifest["dims"]}
    ports = compiled.get_inputs()[: len(tensors)]
    for length in _LENGTHS:
        sizes: dict[int | str, int] = {}
        for port, tensor in zip(ports, tensors, strict=True):
            for index, (axis, declared) in enumerate(zip(port.shape, tensor.shape, strict=False)):
                size = length or declared or 32
                size = size if index or (declared and not length) else min(size, _MOST_BATCH)
                fitted = axis if isinstance(axis, int) else int(np.clip(size, *bounds[axis]))
                sizes.setdefault(axis, fitted)
        hints = (export.graph.expectations.get(x.name, Expectations()) for x in ports)
        yield [
            _draw(random, [sizes[axis] for axis in x.shape], x.dtype, hint)
            for x, hint in zip(ports, hints, strict=True)
        ]


def _repeat_rows(array: Array, count: int | None) -> Array:
    """Cuts or repeats the first axis to that many rows, if a count is given."""
    return np.resize(array, (count, *array.shape[1:])) if count else array


@contextlib.contextmanager
def _keeping(variables: list[Any]) -> Iterator[None]:
    saved = [to_numpy(variable).copy() for variable in variables]
    try:
        yield
    finally:
        for variable, value in zip(variables, saved, strict=True):
            variable.assign(value)


def compare(
    model: Any, compiled: Model, export: Export, examples: Sequence[Any] | None, tolerance: float
) -> None:
    """Raises ExportError unless the two agree. `compiled` takes and gives any states."""
    nest = get_ports(model)[0]
    tensors, states = flatten(nest), export.graph.states
    if examples is None:
        trials = list(_draw_trials(compiled, export, tensors))
    else:
        trials = [[to_numpy(x) for x in flatten(example)] for example in examples]
    random, refusals = np.random.default_rng(1), []
    # If the batch sizes differ, both get the same first rows, and only those are compared.
    theirs = export.keras_batch
    ours = int(compiled.get_inputs()[0].shape[0]) if theirs else None
    common = slice(min(ours, theirs)) if ours and theirs else ...
    for arrays in trials:
        if len(arrays) != len(tensors):
            raise ExportError(f"each of check_inputs must have {len(tensors)} arrays")
        title = f"on inputs of shape {', '.join(str(list(x.shape)) for x in arrays)}"
        feeds = {n: _repeat_rows(x, ours) for n, x in zip(export.input_names, arrays, strict=True)}
        given = {id(t): _repeat_rows(x, theirs) for t, x in zip(tensors, arrays, strict=True)}
        with _keeping([state.variable for state in states]):
            for state in states:
                start = random.uniform(-1, 1, state.variable.shape).astype(np.float32)
                state.variable.assign(start)
                feeds[state.input] = _repeat_rows(start, ours)
            try:
                with warnings.catch_warnings(action="ignore"):
                    inputs = map_tensors(lambda x, given=given: given[id(x)], nest)  # type: ignore[misc]
                    results = flatten(model(inputs, training=False))
            except Exception as error:  # Such as a sequence that is shorter than a kernel.
                refusals.append(f"Keras fails {title}: {error}")
                continue
            expected = [to_numpy(x).astype(float) for x in results + [x.variable for x in states]]
        if not all(x.size for x in expected):
            refusals.append(f"Keras gives an empty output {title}")
            continue
        try:
            outputs = compiled.run(None, feeds)
        except RunError as error:
            raise ExportError(f"{title}, which Keras takes, the model fails: {error}") from None
        for port, actual, wanted in zip(compiled.get_outputs(), outputs, expected, strict=True):
            if problem := describe_difference(
                actual[common].astype(float), wanted[common], tolerance
            ):
                raise ExportError(f"the model differs from Keras: {title}, '{port.name}'{problem}")
    if examples is not None and refusals:
        raise ExportError(refusals[0])
    if len(refusals) == len(trials):
        raise ExportError(
            "\n  note: ".join(["nothing was checked; give check_inputs", *refusals[-1:]])
        )
