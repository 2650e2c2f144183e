"""Compares a compiled export with its PyTorch module, on inputs that the export has not seen."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rnnc._errors import ExportError, RunError
from rnnc._model import Model
from rnnc._options import Options
from rnnc._program import Array
from rnnc._torch_export import FlatModule, Tensors


class Mismatch(Exception):
    """One export differs from the module."""


class _HeldDraws(torch.overrides.TorchFunctionMode):
    """Replaces random floats by a constant, and leaves their shapes to be traced."""

    _DRAWS = frozenset(
        {"rand", "randn", "rand_like", "randn_like", "normal", "normal_", "uniform_"}
    )

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "") not in self._DRAWS:
            return func(*args, **(kwargs or {}))
        # The generator stays still, so that any other kind of draw shows.
        with torch.random.fork_rng(devices=[]):
            return func(*args, **(kwargs or {})) * 0 + 0.375


@dataclass
class _Trial:
    title: str
    inputs: Tensors
    expected: dict[str, Array]
    # A model may refuse a sequence that is too short for it, but not one that is long.
    may_be_refused: bool = False


class Check:
    def __init__(
        self,
        flat: FlatModule,
        options: Options,
        examples: Sequence[Any] | None,
        tolerance: float | None,
    ) -> None:
        self._flat, self._options, self._tolerance = flat, options, tolerance
        self._states = dict(options.get("state") or {})
        self._random = np.random.default_rng(0)
        self.warnings: list[str] = []
        for name, output in self._states.items():
            if name not in flat.example or output not in flat.output_names:
                raise ExportError(
                    f"state pairs {name!r} with {output!r}, but the inputs are "
                    f"{list(flat.example)} and the outputs are {flat.output_names}"
                )

        self._extents: dict[str, int] = {}
        for name, axes in flat.free_axes.items():
            for axis, label in axes.items():
                size = flat.example[name].shape[axis]
                if self._extents.setdefault(label, size) != size:
                    raise ExportError(
                        f"in the example, {label} is {self._extents[label]} and {size}"
                    )

        self.is_random = False
        self._find_hidden_inputs()
        self._trials = []
        if all(self._clamp(label, size) == size for label, size in self._extents.items()):
            self._trials.append(self._make_trial("the example", flat.example))
        if examples is None:
            self._trials += self._draw_trials()
        for index, example in enumerate(examples or ()):
            self._trials.append(self._make_trial(f"check_inputs[{index}]", flat.flatten(example)))

    def holding_draws(self) -> contextlib.AbstractContextManager[Any]:
        return _HeldDraws() if self.is_random else contextlib.nullcontext()

    def _evaluate(self, inputs: Tensors) -> dict[str, Array]:
        with self.holding_draws():
            results = self._flat(*(tensor.clone() for tensor in inputs.values()))
        arrays = (result.detach().numpy().copy() for result in results)
        return dict(zip(self._flat.output_names, arrays, strict=True))

    def _find_hidden_inputs(self) -> None:
        """An export holds neither the generator's state nor what the module keeps in itself."""
        before = torch.get_rng_state()
        self._evaluate(self._flat.example)
        self.is_random = not torch.equal(before, torch.get_rng_state())
        before = torch.get_rng_state()
        inputs = self._draw_inputs(self._extents, keep_integers=True)
        try:
            first, second = self._evaluate(inputs), self._evaluate(inputs)
        except Exception:  # The module takes only some values, so try the known ones.
            first, second = (self._evaluate(self._flat.example) for _ in range(2))
        if not torch.equal(before, torch.get_rng_state()):
            raise ExportError(
                "the module samples at random even in eval mode, so its export cannot be checked\n"
                "  note: return the probabilities, and pass training=self.training to dropout"
            )
        if not all(np.array_equal(first[x], second[x], equal_nan=True) for x in first):
            raise ExportError(
                "two calls with the same inputs differ, so the module keeps state in itself\n"
                "  note: take the state as an argument, return it, and pair the two with state="
            )
        if self.is_random:
            self.warnings.append("the module draws random numbers; it was checked with them fixed")

    def _make_trial(self, title: str, inputs: Tensors) -> _Trial:
        inputs = dict(inputs)
        for name, value in (self._options.get("const") or {}).items():
            if name in inputs:
                old, new = inputs[name], torch.as_tensor(np.asarray(value)).flatten()
                inputs[name] = new.to(old.dtype).expand(old.numel()).reshape(old.shape)
        return _Trial(title, inputs, self._evaluate(inputs))

    def _clamp(self, label: str, size: int) -> int:
        """The nearest extent that the option `dim` allows."""
        limit = re.fullmatch(r"(\.\.)?(\d+)", str((self._options.get("dim") or {}).get(label)))
        return size if not limit else min(size, int(limit[2])) if limit[1] else int(limit[2])

    def _draw_trials(self) -> Iterator[_Trial]:
        # The axes differ from each other too, so that none can stand in for another.
        longer = {x: 2 * n + 3 + i for i, (x, n) in enumerate(self._extents.items())}
        shorter = {x: max(n - 1 - n // 3, 1) for x, n in self._extents.items()}
        tried: list[dict[str, int]] = []
        covered, failure = set(), None
        for wanted in (self._extents, longer, shorter, dict.fromkeys(self._extents, 1)):
            extents = {label: self._clamp(label, size) for label, size in wanted.items()}
            if extents in tried:
                continue
            tried.append(extents)
            sizes = ", ".join(f"{label}={size}" for label, size in extents.items())
            title = f"random inputs with {sizes}" if sizes else "random inputs"
            try:
                trial = self._make_trial(title, self._draw_inputs(extents))
            except Exception as error:  # The module itself does not take these.
                failure = failure or f"on {title}, it raises {type(error).__name__}: {error}"
                continue
            trial.may_be_refused = len(tried) > 1 and wanted is not longer
            covered |= {"", *(x for x, size in extents.items() if size != self._extents[x])}
            yield trial
        if failure and (missed := {"", *self._extents} - covered - set(self._get_fixed())):
            what = "other values" if "" in missed else f"another {' or '.join(sorted(missed))}"
            raise ExportError(
                f"the module cannot be checked with {what}: {failure}\n"
                "  note: list each input's free axes in free_axes, or give check_inputs"
            )

    def _get_fixed(self) -> list[str]:
        return [x for x in self._extents if self._clamp(x, 1) == self._clamp(x, 2**31)]

    def _draw_inputs(self, extents: dict[str, int], keep_integers: bool = False) -> Tensors:
        inputs = {}
        for name, example in self._flat.example.items():
            axes = self._flat.free_axes.get(name, {})
            shape = [extents[axes[i]] if i in axes else n for i, n in enumerate(example.shape)]
            known = example.detach().numpy().ravel()
            if not known.size or (keep_integers and known.dtype.kind != "f"):
                values = np.resize(known, shape)
            elif known.dtype.kind == "f" and (name in self._states or np.ptp(known) == 0):
                values = self._random.uniform(-1, 1, shape)
            elif longest := self._find_longest(name, example, extents):
                # In falling order, for pack_padded_sequence.
                values = -np.sort(-self._random.integers(1, longest + 1, shape))
                values[0] = longest
            else:
                # The example's own values are the only ones known to be valid, as tokens or masks.
                values = self._random.choice(known, shape)
            inputs[name] = torch.tensor(values, dtype=example.dtype)
        return inputs

    def _find_longest(self, name: str, example: torch.Tensor, extents: dict[str, int]) -> int:
        """For an input that looks like the lengths of a batch, the most that it may hold."""
        if example.dim() != 1 or example.dtype not in (torch.int32, torch.int64):
            return 0
        longest, is_named = int(example.max()), "len" in name.lower()
        others = [x for key, x in self._flat.example.items() if key != name and x.dim() > 1]
        if example.min() < 1 or not (is_named or any(longest in x.shape for x in others)):
            return 0
        own = self._flat.free_axes.get(name, {}).values()
        times = [x for x, size in self._extents.items() if x not in own and size >= longest]
        return min((extents[label] for label in times), default=longest)

    def compare(self, model: Model) -> None:
        """Raises Mismatch unless the model agrees with the module in every trial."""
        refusals = []
        for trial in self._trials:
            try:
                self._compare_trial(model, trial)
            except RunError as error:
                refusals.append(f"the model refuses {trial.title}, which the module takes: {error}")
                if not trial.may_be_refused:
                    raise Mismatch(refusals[-1]) from None
        self.warnings += refusals

    def _compare_trial(self, model: Model, trial: _Trial) -> None:
        # An exporter drops the inputs that nothing reads.
        feeds = {x.name: trial.inputs[x.name].detach().numpy() for x in model.get_inputs()}
        names = [x.name for x in model.get_outputs()]
        if model.manifest["state"]:
            stream = model.stream()
            for name, view in stream.state.items():
                view[...] = trial.inputs[name].detach().numpy()
            actual = dict(zip(names, stream.run(None, feeds), strict=True))
            actual |= {self._states[name]: view for name, view in stream.state.items()}
        else:
            actual = dict(zip(names, model.run(None, feeds), strict=True))
        for name, expected in trial.expected.items():
            if problem := _describe_difference(actual.get(name), expected, self._tolerance):
                hint = "" if trial.title == "the example" else _BAKED_IN
                raise Mismatch(f"on {trial.title}, '{name}'{problem}{hint}")


_BAKED_IN = (
    "\n  note: a Python loop or branch, len() or .item() may have kept the example's own value"
)


def _describe_difference(actual: Array | None, expected: Array, tolerance: float | None) -> str:
    if actual is None:
        return " is missing"
    if actual.shape != expected.shape:
        return f" has shape {list(actual.shape)}, but should have {list(expected.shape)}"
    if expected.dtype.kind == "f":
        if tolerance is None:
            tolerance = 5e-3 if expected.dtype == np.float16 else 1e-4
        bound = tolerance * float(np.abs(expected[np.isfinite(expected)]).max(initial=1))
        wrong = ~np.isclose(actual, expected, rtol=0, atol=bound, equal_nan=True)
    else:
        wrong = actual != expected
    if not wrong.any():
        return ""
    with np.errstate(invalid="ignore"):
        errors = np.where(wrong, np.abs(actual.astype(float) - expected), -1)
    worst = tuple(map(int, np.unravel_index(np.argmax(errors), expected.shape)))
    return f"{list(worst)} is {actual[worst]:g}, but should be {expected[worst]:g}"
