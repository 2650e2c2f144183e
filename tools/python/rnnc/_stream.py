"""One stream, as the user sees it."""

import copy
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

from rnnc._errors import Error
from rnnc._feeds import Array, Feeds
from rnnc._program import Program
from rnnc._saved_streams import StoredHeads, knows_position, load_state, save_state

if TYPE_CHECKING:
    from rnnc._model import Model


def refuse_run_options() -> NoReturn:
    raise TypeError("run_options must be None: ONNX Runtime's options mean nothing to rnnc")


def require_state(program: Program) -> None:
    if not program.is_stateful:
        raise Error(
            "the model has no state to keep; compile it with state={INPUT: OUTPUT} if it "
            "takes and returns its state, or else with stream={INPUT: TIME_AXIS}"
        )


class Stream:
    """One sequence on its way through a model. Call it from one thread at a time."""

    __module__ = "rnnc"

    def __init__(self, model: "Model") -> None:
        self._model, self._program = model, model._program
        require_state(self._program)
        # A batch keeps the address of these bytes, so they are never replaced or resized.
        self._bytes = self._program.make_state()
        self._stored_heads: StoredHeads | None = None
        self._knows_position = True

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feeds,
        run_options: None = None,
        *,
        seed: int | None = None,
    ) -> list[Array]:
        """As `Model.run`, but goes on from the state that the last call left.

        A chunk may be empty. A stream that looks ahead gives each frame once its inputs have come,
        and its outputs are cut to the frames that are ready. With `fixed_delay`, each call gives
        as many frames as it takes, `Model.latency` steps late.
        """
        if run_options is not None:
            refuse_run_options()
        return self._call(output_names, input_feed, seed, False)

    def flush(
        self,
        output_names: Sequence[str] | None = None,
        input_feed: Feeds | None = None,
        *,
        seed: int | None = None,
    ) -> list[Array]:
        """Ends the sequence: as `run`, but also gives the frames that were waiting, and resets.

        If the feed has no streamed input, the last chunk is empty.
        """
        program = self._program
        if program.manifest.get("latency") and not program.flushes:
            raise Error(
                "a stream with fixed_delay has no end to flush; "
                f"run {self._model.latency} more steps of zeros to get its last frames"
            )
        if program.flushes and not self._knows_position:
            raise Error(
                "this stream was saved by rnnc 0.1.0, which did not count its steps, so it cannot "
                "be flushed; call reset to start the next sequence"
            )
        feeds = program.add_empty_chunk({} if input_feed is None else input_feed)
        outputs = self._call(output_names, feeds, seed, True)
        self.reset()
        return outputs

    def _call(
        self, names: Sequence[str] | None, feeds: Feeds, seed: int | None, is_last: bool
    ) -> list[Array]:
        # A wrong name must not advance the state.
        chosen = self._program.find_outputs(names) if names else None
        outputs = self._program.call(feeds, self._bytes, seed, is_last)
        if self._stored_heads and not self._stored_heads.stand_in(feeds, outputs):
            self._stored_heads = None
        return [outputs[i] for i in chosen] if chosen else outputs

    @property
    def state(self) -> Mapping[str, Array]:
        """Views of the state's tensors.

        Those of the option `state` have the names of their inputs, and may be written to. Those
        that rnnc found by itself have their names in C. They are read-only, since their layout
        belongs to one build, and a wrong position in a history would make a call go astray.
        """
        tensors = {}
        fields = self._program.view_state(self._bytes)
        for field, view in fields[: len(self._program.manifest["state"])]:
            view.flags.writeable = "name" in field
            tensors[field.get("name", field["c_name"])] = view
        return MappingProxyType(tensors)

    def save(self) -> bytes:
        """The state with a header of 20 bytes, and without the model, for `restore`."""
        if self._stored_heads or (self._program.flushes and not self._knows_position):
            raise Error(
                "this stream comes from a pickle of rnnc 0.1.0, which lacks a part of the state; "
                "keep it as a pickle until its next reset"
            )
        return self._program.state_format.encode(self._bytes)

    def restore(self, saved: bytes | bytearray | memoryview) -> None:
        """Goes on from what `save` gave, in this process or in another.

        A state that has only tensors of the option `state` suits any model whose tensors have the
        same names, types and shapes. One to which the option `stream` has added anything suits
        only a build with the same fingerprint. New weights change that, unless they are external.
        Raises RunError, and changes nothing, if the bytes do not suit this model or are damaged.
        """
        self._program.state_format.decode(saved, self._bytes)
        self._stored_heads, self._knows_position = None, True

    def reset(self) -> None:
        """Goes back to the initial state."""
        self._program.get_library().reset(self._bytes)
        self._stored_heads, self._knows_position = None, True

    def copy(self) -> "Stream":
        """A stream that goes on from the same state by itself."""
        return copy.copy(self)

    def __getstate__(self) -> dict[str, Any]:
        own = {"model": self._model, "knows_position": self._knows_position}
        return own | save_state(self._program, self._bytes, self._stored_heads)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        Stream.__init__(self, saved["model"])
        self._stored_heads = load_state(self._program, self._bytes, saved)
        self._knows_position = knows_position(saved)
