"""rnnc behind `onnx.backend`, so that ONNX's test runner and other tools can drive it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from rnnc._errors import CompileError, RunError
from rnnc._feeds import Array
from rnnc._model import Model, compile


def _find_wanted_constants(error: CompileError, names: Iterable[str]) -> set[str]:
    return {x for x in names if re.search(f"--const '?{re.escape(x)}=", str(error))}


class BackendRep(base.BackendRep):
    """A prepared model.

    ONNX lets any input decide a shape or an axis, and lets any tensor be empty. Where the general
    code cannot take that, `run` compiles the model again for the values that it is given.
    """

    def __init__(self, model: onnx.ModelProto, options: dict[str, Any]) -> None:
        for option in ("state", "stream"):
            if options.get(option):
                raise CompileError(
                    f"the backend keeps nothing between calls, and so takes no option '{option}'\n"
                    "  note: use rnnc.compile(...).stream()"
                )
        self._bytes, self._options = model.SerializeToString(), options
        stored = {x.name for x in model.graph.initializer}
        # An input that has an initializer is a constant, unless an option or a feed names it.
        self._optional = stored.difference(options.get("shape", ()), options.get("rename", ()))
        given = self._optional | set(options.get("const", ()))
        self._input_names = [x.name for x in model.graph.input if x.name not in given]
        self._output_names = [x.name for x in model.graph.output]
        self._outputs = base.namedtupledict("Outputs", self._output_names)
        self._general: Model | None = None
        axes = (axis for x in model.graph.input for axis in x.type.tensor_type.shape.dim)
        if any(axis.HasField("dim_value") and axis.dim_value == 0 for axis in axes):
            return  # The compiler reads a declared 0 as "any", as some exporters mean it.
        try:
            self._general = compile(self._bytes, **options)
        except CompileError as error:
            if not _find_wanted_constants(error, self._input_names):
                raise

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict by name, a sequence in graph order, or the only input."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(values) != len(self._input_names):
                raise RunError(f"expected the inputs {self._input_names}, but got {len(values)}")
            inputs = dict(zip(self._input_names, values, strict=True))
        feeds = {name: np.asarray(value) for name, value in inputs.items()}
        # An extent that is read from an input at run time cannot be 0 or -1.
        integers = {name for name, x in feeds.items() if x.dtype == np.int64 and x.size}
        is_empty = not all(x.size for x in feeds.values())
        fixed = integers if is_empty else set()
        if self._general and not is_empty and self._optional.isdisjoint(feeds):
            try:
                return self._call(self._general, feeds, kwargs)
            except RunError as error:
                if not integers or "extent" not in str(error):
                    raise
                fixed = integers
        return self._call(*self._specialise(feeds, fixed), kwargs)

    def _call(self, model: Model, feeds: dict[str, Array], kwargs: Any) -> tuple[Any, ...]:
        outputs = model.run(None, feeds, **kwargs)
        named = {x.name: value for x, value in zip(model.get_outputs(), outputs, strict=True)}
        for port in model.manifest["outputs"]:
            # Where the data decides an extent, only so much of the output is its result.
            if name := port.get("length_of"):
                used = slice(named[port["name"]].item())
                named[name] = named[name][(*[slice(None)] * port["length_axis"], used)]
        return self._outputs(*(named[name] for name in self._output_names))

    def _specialise(
        self, feeds: dict[str, Array], fixed: set[str]
    ) -> tuple[Model, dict[str, Array]]:
        named = fixed | self._optional
        shapes = {name: x.shape for name, x in feeds.items() if name in named or not x.size}
        while True:
            options = dict(self._options)
            options["shape"] = {**options.get("shape", {}), **shapes}
            options["const"] = {**options.get("const", {}), **{x: feeds[x] for x in sorted(fixed)}}
            try:
                model = compile(self._bytes, **options)
                return model, {name: x for name, x in feeds.items() if name not in fixed}
            except CompileError as error:
                if not (wanted := _find_wanted_constants(error, feeds) - fixed):
                    raise
                fixed |= wanted
                shapes |= {name: feeds[name].shape for name in wanted}


class Backend(base.Backend):
    """Keyword arguments are the options of `rnnc.compile`, but for `state` and `stream`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except CompileError as error:
            if "internal error" in str(error):
                raise
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise CompileError(f"the backend runs on the CPU, and not on {device}")
        # The test runner passes a test's tolerances along with the options.
        return BackendRep(model, {k: v for k, v in kwargs.items() if k not in ("atol", "rtol")})

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [
                onnx.helper.make_tensor_value_info(
                    name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for name, x in arrays.items()
            ],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
        return cls.run_model(model, arrays, device, **kwargs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
