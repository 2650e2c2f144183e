"""Finds the long extents at which to check a free axis, without running out of time or memory."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch
from torch.utils import _pytree as pytree

_Trial = TypeVar("_Trial")

# An axis is taken this far at a high cost, and further only at a low one.
USUAL_LENGTH = 256
# Costs are in elements of a tensor. They depend on no clock, so a check always ends the same way.
_HIGH_COST, _LOW_COST = 1 << 27, 1 << 23
_COST_OF_A_CALL = 32
_GROWTH = 4


class _Meter(torch.overrides.TorchFunctionMode):
    """Watches a run for its largest new tensor, and counts its calls, as of a loop in Python."""

    def __init__(self, hides_attention: bool) -> None:
        super().__init__()
        self._hides_attention = hides_attention
        self._largest = self._calls = 0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        self._calls += 1
        self._hides_attention |= "attention" in getattr(func, "__name__", "")
        for x in pytree.tree_leaves(result):
            # A weight and its views do not grow.
            if type(x) is torch.Tensor and x._base is None:
                self._largest = max(self._largest, x.numel())
        return result

    def get_cost(self, extent: int) -> int:
        return max(self._largest, self._calls * _COST_OF_A_CALL, self._hides_attention * extent**2)


class Climb(Generic[_Trial]):
    """Tries ever longer extents of one axis, up to its bound or else to a thousand and more.

    They are multiples of the first, since a module may take only whole frames or chunks. `attempt`
    runs the module at one extent, and returns None if the module does not take it.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        attempt: Callable[[int], _Trial | None],
        first: int,
        bound: int | None,
    ) -> None:
        self._attempt, self._first = attempt, first
        # The meter cannot see into TorchScript.
        self._is_opaque = any(isinstance(x, torch.jit.ScriptModule) for x in module.modules())
        self.trials: list[_Trial] = []
        # The extent at which the cost ended the climb, if it did.
        self.too_costly_after: int | None = None
        self._climb(bound or max(1024, 64 * first))

    def _climb(self, goal: int) -> None:
        extent, meter = self._first, _Meter(self._is_opaque)
        with meter:
            if self._attempt(extent) is None:
                return
        while extent < goal:
            # In the worst usual case, attention, the cost goes with the square of the length.
            budget = _HIGH_COST if extent < USUAL_LENGTH else _LOW_COST
            if meter.get_cost(extent) * _GROWTH**2 > budget:
                self.too_costly_after = extent
                return
            longer, meter = min(extent * _GROWTH, goal), _Meter(self._is_opaque)
            with meter:
                trial = self._attempt(longer)
            if trial is None:
                self._bisect(extent // self._first, -(-longer // self._first))
                return
            self.trials.append(trial)
            extent = longer

    def _bisect(self, taken: int, rejected: int) -> None:
        """Finds the last multiple that the module takes, as where its table of positions ends."""
        longest = None
        while rejected - taken > 1:
            middle = (taken + rejected) // 2
            if (trial := self._attempt(middle * self._first)) is None:
                rejected = middle
            else:
                taken, longest = middle, trial
        if longest is not None:
            self.trials.append(longest)
