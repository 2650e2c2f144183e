"""Many streams of one model, which advance in one call."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rnnc._errors import RunError
from rnnc._feeds import Array, Feeds, quote
from rnnc._stream import Stream, require_state

if TYPE_CHECKING:
    from rnnc._model import Model

_MOST_NAMED = 5


class _Selection(NamedTuple):
    """The streams of one call. The next call uses it again if it has the same keys."""

    # None stands for all the streams.
    keys: list[Any] | None
    # These keep the memory alive to which the addresses point.
    states: tuple[bytearray, ...]
    addresses: bytes


class Batch(Mapping[Any, Stream]):
    """A dict of streams under keys of your choice, from `Model.batch`.

        batch.add("alice")
        batch.add("bob")
        (y,) = batch.run(None, {"x": numpy.stack([x_bob, x_alice])}, keys=["bob", "alice"])
        saved = batch.drop("bob").save()

    `batch[key]` is an ordinary `Stream`, which can be run, flushed, reset, saved or restored by
    itself. Use a batch and its streams from one thread at a time.
    """

    __module__ = "rnnc"

    def __init__(self, model: "Model") -> None:
        self._model, self._program = model, model._program
        require_state(self._program)
        self._library = self._program.get_library()
        self._streams: dict[Any, Stream] = {}
        # Each stream's `_bytes`, which a call then finds without running Python for each.
        self._states: dict[Any, bytearray] = {}
        self._selection: _Selection | None = None

    def __getitem__(self, key: Any) -> Stream:
        return self._streams[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._streams)

    def __len__(self) -> int:
        return len(self._streams)

    def __contains__(self, key: object) -> bool:
        return key in self._streams

    def add(self, key: Hashable, saved: bytes | bytearray | memoryview | None = None) -> Stream:
        """Starts a stream from the initial state, or from what `Stream.save` gave."""
        if key in self._streams:
            raise RunError(f"the batch already has a stream {key!r}; drop it or reset it")
        stream = Stream(self._model)
        if saved is not None:
            stream.restore(saved)
        self._insert(key, stream)
        return stream

    def drop(self, key: Hashable) -> Stream:
        """Takes a stream out of the batch. The result still works, as for `flush` or `save`."""
        self._selection = None
        del self._states[key]
        return self._streams.pop(key)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feeds,
        *,
        keys: Iterable[Hashable] | None = None,
        seed: int | None = None,
    ) -> list[Array]:
        """Advances the streams of `keys`, or by default all of them in the order of `list(batch)`.

        Each input and output has one more axis in front than in `Stream.run`, with an entry for
        each of those streams. They share the extents of free axes, such as the length of a chunk.
        They also share the seed, but each draws numbers of its own, by its place in the call.

        Streams with a stride or that look ahead may give different numbers of frames. Then the
        output `y_length` has each stream's number, and its part of `y` is padded with zeros.

        The call releases the GIL. If it raises RunError, no stream has advanced, and the error
        names any streams whose values were refused.
        """
        chosen = self._find_outputs(output_names) if output_names else None
        selection = self._select(keys)
        count = len(selection.states)
        try:
            outputs = self._program.call_batch(input_feed, selection.addresses, count, seed)
        except RunError as error:
            note = self._name_refused(input_feed, selection, seed)
            raise RunError(f"{error}{note}") from None
        return [outputs[i] for i in chosen] if chosen else outputs

    def _name_refused(self, feeds: Feeds, selection: _Selection, seed: int | None) -> str:
        keys = list(self) if selection.keys is None else selection.keys
        refused = [keys[i] for i in self._program.find_refused(feeds, selection.states, seed)]
        if not refused:
            return ""
        if len(refused) == len(keys) > 1:
            return "\n  note: this holds for every stream of the call"
        named, others = refused[:_MOST_NAMED], len(refused) - _MOST_NAMED
        return (
            f"\n  note: this holds for the stream{'s' * (len(refused) > 1)} {quote(named)}"
            + f" and {others} more" * (others > 0)
        )

    def _insert(self, key: Hashable, stream: Stream) -> None:
        self._selection = None
        self._streams[key], self._states[key] = stream, stream._bytes

    def _find_outputs(self, names: Sequence[str]) -> list[int]:
        places = self._program.find_outputs(names)
        for name, length in self._program.lengths.items():
            if name in names and length not in names:
                raise RunError(
                    f"each stream has its own length of {name!r}, so ask for {length!r} too"
                )
        return places

    def _select(self, keys: Iterable[Hashable] | None) -> _Selection:
        if isinstance(keys, str | bytes | set | frozenset):
            kind = type(keys).__name__
            raise TypeError(f"keys is a list in the order of the inputs' first axis, not a {kind}")
        if keys is not None and not isinstance(keys, list):
            keys = keys.tolist() if isinstance(keys, np.ndarray) else list(keys)
        selection = self._selection
        if selection is None or selection.keys != keys:
            keys = None if keys is None else list(keys)  # The caller may change its own list.
            states = tuple(self._states.values()) if keys is None else self._find_states(keys)
            addresses = self._library.list_addresses(states)
            selection = self._selection = _Selection(keys, states, addresses)
        return selection

    def _find_states(self, keys: list[Any]) -> tuple[bytearray, ...]:
        try:
            states = tuple(map(self._states.__getitem__, keys))
        except KeyError as error:
            raise RunError(f"the batch has no stream {error}; add it first") from None
        if len(set(keys)) != len(keys):
            ((key, _),) = Counter(keys).most_common(1)
            raise RunError(f"the stream {key!r} is listed twice, but a call advances it only once")
        return states

    def __repr__(self) -> str:
        return f"<rnnc.Batch of {len(self)} streams of {self._program.manifest['name']}>"

    # Pickles outlive releases: these keys keep their meaning. A copy has streams of its own.
    def __getstate__(self) -> dict[str, Any]:
        return {"model": self._model, "streams": {key: x.copy() for key, x in self.items()}}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        Batch.__init__(self, saved["model"])
        for key, stream in saved["streams"].items():
            self._insert(key, stream)
