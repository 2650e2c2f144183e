"""Chooses inputs that an export has not seen, and records what the module makes of them."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rnnc._errors import ExportError
from rnnc._feeds import Array
from rnnc._options import Options
from rnnc._torch_export import FlatModule, Tensors
from rnnc._torch_lengths import USUAL_LENGTH, Climb

_UNBOUNDED = 2**31


@dataclass
class Trial:
    title: str
    inputs: Tensors
    expected: dict[str, Array]
    # A model may refuse unusual inputs, such as a sequence that is too short for it.
    may_be_refused: bool = False
    # Over many steps, rounding alone may outgrow the tolerance.
    is_long: bool = False


def _spell(extents: dict[str, int]) -> str:
    return ", ".join(f"{label}={size}" for label, size in extents.items())


def _find_unbounded(trial: Trial) -> set[str]:
    return {name for name, x in trial.expected.items() if not np.isfinite(x).all()}


class Trials:
    def __init__(
        self,
        flat: FlatModule,
        options: Options,
        examples: Sequence[Any] | None,
    ) -> None:
        self._flat, self._options = flat, options
        self.states = dict(options.get("state") or {})
        self._random = np.random.default_rng(0)
        self.warnings: list[str] = []
        for name, output in self.states.items():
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
        self.all: list[Trial] = []
        if all(self._clamp(label, size) == size for label, size in self._extents.items()):
            self.all.append(self._make_trial("the example", flat.example))
        if examples is None:
            self.all += self._draw_trials()
            self.all += self._vary_scalars()
        for index, example in enumerate(examples or ()):
            self.all.append(self._make_trial(f"check_inputs[{index}]", flat.flatten(example)))
        for label in self._extents:
            self.all += self._find_long_trials(label, is_drawn=examples is None)

    def evaluate(self, inputs: Tensors) -> dict[str, Array]:
        with self._flat.holding_draws(self.is_random):
            results = self._flat(*(tensor.clone() for tensor in inputs.values()))
        arrays = (result.detach().numpy().copy() for result in results)
        return dict(zip(self._flat.output_names, arrays, strict=True))

    def _find_hidden_inputs(self) -> None:
        """An export holds neither the generator's state nor what the module keeps in itself."""
        before = torch.get_rng_state()
        self.evaluate(self._flat.example)
        self.is_random = not torch.equal(before, torch.get_rng_state())
        before = torch.get_rng_state()
        inputs = self._draw_inputs(self._extents, keep_integers=True)
        try:
            first, second = self.evaluate(inputs), self.evaluate(inputs)
        except Exception:  # The module takes only some values, so try the known ones.
            first, second = (self.evaluate(self._flat.example) for _ in range(2))
        if not torch.equal(before, torch.get_rng_state()):
            raise ExportError(
                "the module samples at random even in eval mode, so its export cannot be checked\n"
                "  note: sample with torch.multinomial, and pass training=self.training to dropout"
            )
        if not all(np.array_equal(first[x], second[x], equal_nan=True) for x in first):
            raise ExportError(
                "two calls with the same inputs differ, so the module keeps state in itself\n"
                "  note: take the state as an argument, return it, and pair the two with state="
            )
        if self.is_random:
            self.warnings.append("the module draws random numbers; it was checked with them fixed")

    def _make_trial(self, title: str, inputs: Tensors) -> Trial:
        inputs = dict(inputs)
        for name, value in (self._options.get("const") or {}).items():
            if name in inputs:
                old, new = inputs[name], torch.as_tensor(np.asarray(value)).flatten()
                inputs[name] = new.to(old.dtype).expand(old.numel()).reshape(old.shape)
        return Trial(title, inputs, self.evaluate(inputs))

    def _clamp(self, label: str, size: int) -> int:
        """The nearest extent that the option `dim` allows."""
        limit = re.fullmatch(r"(\.\.)?(\d+)", str((self._options.get("dim") or {}).get(label)))
        return size if not limit else min(size, int(limit[2])) if limit[1] else int(limit[2])

    def _draw_trials(self) -> Iterator[Trial]:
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
            title = f"random inputs with {_spell(extents)}" if extents else "random inputs"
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

    def _vary_scalars(self) -> Iterator[Trial]:
        """A lone integer or flag is the same in every draw, since the example has no other."""
        extents = {label: self._clamp(label, size) for label, size in self._extents.items()}
        for name, example in self._flat.example.items():
            if example.numel() != 1 or example.is_floating_point() or name in self._flat.constants:
                continue
            inputs = self._draw_inputs(extents)
            old = int(inputs[name].max())
            if old == 1 and self._find_longest(name, example, extents):
                continue
            new = 1 - old if example.dtype == torch.bool else old - 1 if old > 1 else old + 1
            inputs[name] = torch.full_like(inputs[name], new)
            try:
                trial = self._make_trial(f"random inputs with {name}={new}", inputs)
            except Exception:  # The module itself does not take it.
                continue
            trial.may_be_refused = True
            yield trial

    def _find_long_trials(self, label: str, is_drawn: bool) -> list[Trial]:
        """One axis grows at a time, so that the costs of several add up and do not multiply."""
        bound = self._clamp(label, _UNBOUNDED)
        if label in self._get_fixed() or not self._extents[label]:
            return []
        usual = {x: self._clamp(x, size) for x, size in self._extents.items()}
        small = {x: self._clamp(x, min(size, 2)) for x, size in usual.items()}
        # Cutting the example short could make it invalid, as beside its lengths.
        for others in [small, usual] if is_drawn and len(usual) > 1 else [usual]:
            attempt = functools.partial(self._attempt_long_trial, others, label, is_drawn)
            climb = Climb(self._flat, attempt, usual[label], bound if bound < _UNBOUNDED else None)
            if climb.trials:
                break
        if 0 < (climb.too_costly_after or 0) < USUAL_LENGTH:
            self.warnings.append(
                f"the module is so large that {label} was lengthened only to "
                f"{climb.too_costly_after}; give check_inputs for longer ones"
            )
        return climb.trials

    def _attempt_long_trial(
        self, others: dict[str, int], label: str, is_drawn: bool, size: int
    ) -> Trial | None:
        extents = others | {label: size}
        title = f"{'random inputs' if is_drawn else 'the example repeated'} with {_spell(extents)}"
        inputs = self._draw_inputs(extents) if is_drawn else self._repeat_example(extents)
        try:
            trial = self._make_trial(title, inputs)
        except Exception:  # The module itself does not take these.
            return None
        # Nor does it if it overflows. An output may hold infinities on purpose, as a mask.
        if self.all and _find_unbounded(trial) - _find_unbounded(self.all[0]):
            return None
        trial.may_be_refused = trial.is_long = True
        return trial

    def _repeat_example(self, extents: dict[str, int]) -> Tensors:
        inputs = dict(self._flat.example)
        for name, axes in self._flat.free_axes.items():
            for axis, label in axes.items():
                rows = torch.arange(extents[label]) % max(inputs[name].shape[axis], 1)
                inputs[name] = inputs[name].index_select(axis, rows)
        return inputs

    def _get_fixed(self) -> list[str]:
        return [x for x in self._extents if self._clamp(x, 1) == self._clamp(x, _UNBOUNDED)]

    def _draw_inputs(self, extents: dict[str, int], keep_integers: bool = False) -> Tensors:
        inputs = {}
        for name, example in self._flat.example.items():
            axes = self._flat.free_axes.get(name, {})
            shape = [extents[axes[i]] if i in axes else n for i, n in enumerate(example.shape)]
            known = example.detach().numpy().ravel()
            if not known.size or (keep_integers and known.dtype.kind != "f"):
                values = np.resize(known, shape)
            elif known.dtype.kind == "f" and (name in self.states or np.ptp(known) == 0):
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
