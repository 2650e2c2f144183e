"""Compares a compiled export with its PyTorch module."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch

from rnnc._errors import RunError
from rnnc._exports import describe_difference, get_scale
from rnnc._feeds import Array
from rnnc._model import Model
from rnnc._torch_export import FlatModule
from rnnc._torch_trials import Trial, Trials

# To learn what rounding can do, the module's weights and inputs are moved by up to this fraction,
# which is a few units in the last place of a float. An export may differ several times as much as
# the module's answer then does, since it rounds at every step and not once.
_NUDGE = 1e-6
_NUDGE_COUNT = 3
_MARGIN = 8
# A module whose answer moves by this fraction is chaotic: two runs may differ by anything.
_CHAOS = 0.05

_BAKED_IN = (
    "\n  note: a Python loop or branch, len() or .item() may have kept the example's own value"
)
_TOO_LONG = (
    "\n  note: shorter inputs agree, and rounding does not explain this; if the model never gets "
    "inputs so long, bound the axis, as with dim={'time': '..100'}"
)


class Mismatch(Exception):
    """One export differs from the module."""


def compare(model: Model, flat: FlatModule, trials: Trials, tolerance: float | None) -> list[str]:
    """Returns warnings, or raises Mismatch unless the model agrees with the module."""
    warnings: dict[str, str] = {}
    # An exporter drops the inputs that nothing reads.
    known = {x.name for x in model.get_inputs()} | {*trials.states, *flat.constants}
    if dropped := ", ".join(repr(name) for name in flat.example if name not in known):
        warnings["dropped"] = f"the export never reads {dropped}, which the model does not take"

    for trial in trials.all:
        try:
            actual = _run(model, trial, trials.states)
        except RunError as error:
            refusal = f"the model refuses {trial.title}, which the module takes: {error}"
            if not trial.may_be_refused:
                raise Mismatch(refusal) from None
            warnings.setdefault(f"refused, long: {trial.is_long}", refusal)
            continue
        for name, expected in trial.expected.items():
            if not (problem := describe_difference(actual.get(name), expected, tolerance)):
                continue
            problem = f"on {trial.title}, '{name}'{problem}"
            if not trial.is_long:
                raise Mismatch(problem + _BAKED_IN * (trial.title != "the example"))
            drift = _measure_drift(flat, trials, trial, name)
            slack = np.inf if drift > _CHAOS * get_scale(expected) else _MARGIN * drift
            if describe_difference(actual.get(name), expected, tolerance, slack):
                raise Mismatch(problem + _TOO_LONG)
            warnings.setdefault(
                "rounding",
                f"{problem}\n  note: the module is that sensitive: changing the last digit of "
                f"its weights and inputs moves its own answer by {drift:.2g}",
            )
    return list(warnings.values())


def _run(model: Model, trial: Trial, states: dict[str, str]) -> dict[str, Array]:
    feeds = {x.name: trial.inputs[x.name].detach().numpy() for x in model.get_inputs()}
    names = [x.name for x in model.get_outputs()]
    if model.manifest["state"]:
        stream = model.stream()
        for name, view in stream.state.items():
            view[...] = trial.inputs[name].detach().numpy()
        actual = dict(zip(names, stream.run(None, feeds), strict=True))
        actual |= {states[name]: view for name, view in stream.state.items()}
    else:
        actual = dict(zip(names, model.run(None, feeds), strict=True))
    return actual


def _nudge(tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.is_floating_point():
        return tensor
    # All one way, since errors that never cancel are the ones that a long sum feels.
    return tensor * (1 + torch.rand_like(tensor) * max(_NUDGE, torch.finfo(tensor.dtype).eps))


@contextlib.contextmanager
def _nudging_weights(module: torch.nn.Module) -> Iterator[None]:
    weights = [(x, x.data) for x in module.parameters()]
    try:
        for weight, values in weights:
            weight.data = _nudge(values)
        yield
    finally:
        for weight, values in weights:
            weight.data = values


def _measure_drift(flat: FlatModule, trials: Trials, trial: Trial, output: str) -> float:
    """How far rounding can move one of the module's own outputs."""
    expected, drift = trial.expected[output].astype(float), 0.0
    for seed in range(_NUDGE_COUNT):
        torch.default_generator.manual_seed(seed)
        # A module may reject inputs that were moved, and then they tell nothing.
        with _nudging_weights(flat), contextlib.suppress(Exception), np.errstate(invalid="ignore"):
            moved = trials.evaluate({name: _nudge(x) for name, x in trial.inputs.items()})[output]
            errors = np.nan_to_num(np.abs(moved - expected), nan=np.inf, posinf=np.inf)
            drift = errors[np.isfinite(expected)].max(initial=drift)
    return drift
