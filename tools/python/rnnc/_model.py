"""Models and streams, as the user sees them."""

import copy
import os
import warnings
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NoReturn, Unpack

from rnnc._compiler import compile_to
from rnnc._errors import CompileWarning, Error
from rnnc._forks import cached
from rnnc._options import Flags, Options, to_flags
from rnnc._program import Array, Feeds, Program, TensorInfo, get_program
from rnnc._saved_streams import StoredHeads, knows_position, load_state, save_state
from rnnc._source import ModelLike, Source


def compile(model: ModelLike, **options: Unpack[Options]) -> "Model":
    """Compiles a model, given as a path, as a file's bytes or as an `onnx.ModelProto`.

    The file is one of ONNX, TFLite, Neural Amp Modeler, RTNeural or AIDA-X.
    The options are the flags of `rnnc compile`:

        rnnc.compile("vad.onnx", state={"h0": "hn"}, dim={"batch": 1, "time": "..200"})

    Raises CompileError if the model or an option is refused.
    """
    result = Model(Source.read(model), to_flags(options))
    for message in result._program.warnings:
        warnings.warn(message, CompileWarning, stacklevel=2)
    return result


class Model:
    """A compiled model, from `compile`, `from_torch` or `from_keras`. Threads may share it.

    A pickle holds the model's file and the options, and no machine code. Whoever loads it
    compiles it on first use, so it suits any CPU and any later release.
    """

    __module__ = "rnnc"

    def __init__(self, source: Source, flags: Flags) -> None:
        self._source, self._flags = source, flags

    @cached
    def _program(self) -> Program:
        return get_program(self._source, self._flags)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feeds,
        run_options: None = None,
        *,
        seed: int | None = None,
    ) -> list[Array]:
        """Returns the named outputs, or for None all of them, as ONNX Runtime's `run` does.

        A model that has state starts each call from its initial state, and takes the input for
        a whole sequence; see `stream`. The seed decides what random operators draw, and by default
        each call has a new one.
        """
        if run_options is not None:
            _refuse_run_options()
        program = self._program
        state = program.make_state() if program.is_stateful else None
        outputs = program.call(input_feed, state, seed, True)
        return [outputs[i] for i in program.find_outputs(output_names)] if output_names else outputs

    def get_inputs(self) -> list[TensorInfo]:
        """The inputs in graph order, without state and constants."""
        return copy.deepcopy(self._program.inputs)

    def get_outputs(self) -> list[TensorInfo]:
        """The outputs in graph order, without state."""
        return copy.deepcopy(self._program.outputs)

    @property
    def manifest(self) -> dict[str, Any]:
        """What NAME.json says: the target, the state, the bounds of axes and sizes in bytes."""
        return copy.deepcopy(self._program.manifest)

    @property
    def latency(self) -> int:
        """The most steps for which a frame of a stream waits. With `fixed_delay` all do."""
        return int(self._program.manifest.get("latency", 0))

    def stream(self) -> "Stream":
        """Starts a stream, which keeps the model's state from call to call."""
        return Stream(self)

    def save(self, folder: str | os.PathLike[str], **options: Unpack[Options]) -> None:
        """Writes the C library, as `rnnc compile` does. Options replace the model's own."""
        known = self._program.warnings if "_program" in vars(self) else []
        for message in compile_to(folder, self._source, self._flags | to_flags(options)):
            if message not in known:
                warnings.warn(message, CompileWarning, stacklevel=2)

    # Pickles outlive releases: these keys keep their meaning.
    def __getstate__(self) -> dict[str, Any]:
        return {"files": self._source.files, "flags": self._flags}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self._source, self._flags = Source(saved["files"]), saved["flags"]

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{x.name}: {x.dtype}[{', '.join(map(str, x.shape))}]" for x in ports)
            for ports in (self._program.inputs, self._program.outputs)
        )
        return f"<rnnc.Model {self._program.manifest['name']}({inputs}) -> ({outputs})>"


def _refuse_run_options() -> NoReturn:
    raise TypeError("run_options must be None: ONNX Runtime's options mean nothing to rnnc")


class Stream:
    """One sequence on its way through a model. Call it from one thread at a time."""

    __module__ = "rnnc"

    def __init__(self, model: Model) -> None:
        self._model, self._program = model, model._program
        if not self._program.is_stateful:
            raise Error(
                "the model has no state to keep; compile it with state={INPUT: OUTPUT} if it "
                "takes and returns its state, or else with stream={INPUT: TIME_AXIS}"
            )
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
        """As `Model.run`, but goes on from the state that the last call left."""
        if run_options is not None:
            _refuse_run_options()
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
        """Views of the tensors of the `state` option, by input name. They may be written to."""
        fields = self._program.view_state(self._bytes)
        return MappingProxyType({field["name"]: view for field, view in fields if "name" in field})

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
