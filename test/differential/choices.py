"""The decisions that make a case. They can be replayed, and any change gives a valid case."""

import copy
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

T = TypeVar("T")


@dataclass
class Record:
    """The draws for one part of a case, such as an operator. In every draw, 0 is the simplest."""

    seed: int
    draws: list[int] = field(default_factory=list)
    repeats: list[list["Record"]] = field(default_factory=list)

    def walk(self) -> Iterator["Record"]:
        yield self
        for parts in self.repeats:
            for part in parts:
                yield from part.walk()


class Choices:
    """Draws at random, or replays a record. Either way, `made` is the record of what was drawn."""

    def __init__(self, source: int | Record) -> None:
        self._given = source if isinstance(source, Record) else None
        self.made = Record(source.seed if isinstance(source, Record) else source)
        self._rng = random.Random(self.made.seed)
        self.numbers = np.random.default_rng(self.made.seed)

    def below(self, limit: int) -> int:
        return self._draw(self._rng.randrange(limit), limit)

    def between(self, low: int, high: int) -> int:
        return low + self.below(high - low + 1)

    def chance(self, probability: float) -> bool:
        return bool(self._draw(int(self._rng.random() < probability), 2))

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        rest = list(items)
        return [rest.pop(self.below(len(rest))) for _ in items]

    def repeat(self, low: int, high: int) -> Iterator["Choices"]:
        """Give each part its own draws, so that deleting one does not disturb the others."""
        sources: Sequence[int | Record]
        if self._given is None:
            sources = [self._rng.getrandbits(48) for _ in range(self._rng.randint(low, high))]
        else:
            sources = [*self._given.repeats[len(self.made.repeats) :], []][0]
        parts = [Choices(source) for source in sources]
        self.made.repeats.append([part.made for part in parts])
        return iter(parts)

    def _draw(self, value: int, limit: int) -> int:
        if self._given is not None:
            value = min([*self._given.draws[len(self.made.draws) :], 0][0], limit - 1)
        self.made.draws.append(value)
        return value


def shrink(record: Record, fails: Callable[[Record], bool], tries: int = 200) -> Record:
    """Return a simpler record that still fails: first fewer parts, and then lower draws."""

    def attempt(part: Record, **change: object) -> bool:
        nonlocal tries
        before = dict(vars(part))
        vars(part).update(change)
        tries -= 1
        if tries >= 0 and fails(record):
            return True
        vars(part).update(before)
        return False

    def delete_parts(part: Record) -> None:
        for group in range(len(part.repeats)):
            for index in reversed(range(len(part.repeats[group]))):
                repeats = [list(parts) for parts in part.repeats]
                del repeats[group][index]
                attempt(part, repeats=repeats)

    def lower_draws(part: Record, start: int, end: int) -> None:
        def lowered(*values: int) -> bool:
            return attempt(part, draws=[*part.draws[:start], *values, *part.draws[end:]])

        if not any(part.draws[start:end]) or lowered(*[0] * (end - start)):
            return
        if end - start > 1:
            lower_draws(part, (start + end) // 2, end)
            lower_draws(part, start, (start + end) // 2)
        else:
            while part.draws[start] > 1 and lowered(part.draws[start] // 2):
                pass

    record = copy.deepcopy(record)
    for _ in range(2):
        for part in record.walk():
            delete_parts(part)
        for part in record.walk():
            lower_draws(part, 0, len(part.draws))
    return record
