"""Models, as the user sees them."""

import copy
import os
import warnings
from collections.abc import Sequence
from typing import Any, Unpack

from rnnc._batch import Batch
from rnnc._builds import get_program
from rnnc._compiler import save_to
from rnnc._errors import CompileWarning
from rnnc._feeds import Array, Feeds, TensorInfo
from rnnc._forks import cached
from rnnc._options import Flags, Options, override, to_flags
from rnnc._program import Program
from rnnc._source import ModelLike, Source
from rnnc._stream import Stream, refuse_run_options


def compile(model: ModelLike, **options: Unpack[Options]) -> "Model":
    """Compiles a model, given as a path, as a file's bytes or as an `onnx.ModelProto`.

    The file is one of ONNX, TFLite, Neural Amp Modeler, RTNeural or AIDA-X.
    The options are the flags of `rnnc compile`:

        rnnc.compile("vad.onnx", state={"h0": "hn"}, dim={"batch": 1, "time": "..200"})

    The result is kept in a cache on disk. Raises CompileError if the model or an option is refused.
    """
    result = Model(Source.read(model), to_flags(options))
    for message in result._program.warnings:
        warnings.warn(message, CompileWarning, stacklevel=2)
    return result


class Model:
    """A compiled model, from `compile`, `load`, `from_torch` or `from_keras`. Threads may share it.

    A pickle holds the model's file and the options, and no machine code. Whoever loads it
    compiles it on first use, so it suits any CPU and any later release. For that, the model keeps
    the file's bytes in memory. A model from `load` has no such file, and cannot be pickled.

    A process may fork while another thread compiles or runs a model. A model for a target that
    this process cannot run can only be saved.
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
        each call has a new one. `run_options` is ONNX Runtime's, and must be None.

        An input that is contiguous and of the model's type is read in place. Anything else that
        NumPy makes an array of is converted: floats are rounded, and other values must fit.
        """
        if run_options is not None:
            refuse_run_options()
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

    def stream(self) -> Stream:
        """Starts a stream, which keeps the model's state from call to call."""
        return Stream(self)

    def batch(self) -> Batch:
        """Makes an empty batch, which advances many streams in one call."""
        return Batch(self)

    def save(self, folder: str | os.PathLike[str], **options: Unpack[Options]) -> None:
        """Writes the C library, as `rnnc compile` does. Options replace the model's own.

        For a CPU that runs Linux it also writes libNAME.so, which `rnnc.load` needs, unless the
        option `shared` is False.
        """
        known = self._program.warnings if "_program" in vars(self) else []
        for message in save_to(folder, self._source, override(self._flags, options)):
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
