"""Translates a Keras model to ONNX, from its layers' settings and weights."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import onnx
from onnx import helper

from rnnc._errors import ExportError
from rnnc._exports import check_names
from rnnc._keras_attention import ATTENTION_LAYERS, attend
from rnnc._keras_graph import OPSET, Graph, Unsupported, Value, flatten, get_onnx_type, to_numpy
from rnnc._keras_layers import IDLE_LAYERS, LAYERS, MASK_LAYERS, embed, get_class_name
from rnnc._keras_operations import operate
from rnnc._keras_recurrent import RECURRENT_LAYERS, recur


def map_tensors(function: Callable[[Any], Any], nest: Any) -> Any:
    """Replaces the symbolic tensors in lists, tuples and dicts."""
    if isinstance(nest, dict):
        return {key: map_tensors(function, part) for key, part in nest.items()}
    if isinstance(nest, list | tuple):
        return [map_tensors(function, part) for part in nest]
    return function(nest) if hasattr(nest, "_keras_history") else nest


def get_ports(model: Any) -> tuple[Any, Any]:
    """The symbolic inputs and outputs, nested as the model takes and gives them."""
    kind = get_class_name(model)
    if kind == "Sequential":
        if not model.built or not getattr(model, "inputs", None):
            raise ExportError("the Sequential model has no input yet; start it with a keras.Input")
        return model.inputs[0], model.outputs
    if kind not in ("Functional", "Model"):
        raise ExportError(
            f"{kind} is a subclass with its own code; from_keras takes only a Sequential model, "
            "or a keras.Model(inputs, outputs)"
        )
    return model.input, model.output


def _call_model(g: Graph, model: Any, arguments: list[Value]) -> list[Value]:
    if get_class_name(model) == "Sequential":
        for layer in model.layers:
            arguments = _call(g, layer, [arguments[0]], {})
        return arguments

    inputs, outputs = get_ports(model)
    known = dict(zip(map(id, flatten(inputs)), arguments, strict=True))

    def evaluate(tensor: Any) -> Value:
        if id(tensor) not in known:
            layer, index, _ = tensor._keras_history
            node = layer._inbound_nodes[index]
            if g.is_keras_2:
                call = (node.call_args, node.call_kwargs)
            else:
                call = (node.arguments.args, node.arguments.kwargs)
            results = _call(g, layer, *map_tensors(evaluate, call))
            known.update(zip(map(id, flatten(node.outputs)), results, strict=True))
        return known[id(tensor)]

    return [evaluate(tensor) for tensor in flatten(outputs)]


def _distribute(g: Graph, layer: Any, x: Value) -> Value:
    """TimeDistributed: the steps join the batch, unless the layer treats them alike anyway."""
    if get_class_name(layer) in ("Activation", "Dense", *IDLE_LAYERS):
        return _call(g, layer, [x], {})[0]
    outer, inner = g.add("Shape", x, rank=1, end=2), g.add("Shape", x, rank=1, start=2)
    rows = g.add("Reshape", x, g.add("Concat", [-1], inner, axis=0), rank=x.rank - 1)
    g.expectations[rows.name] = g.expect(x)
    (y,) = _call(g, layer, [rows], {})
    shape = g.add("Concat", outer, g.add("Shape", y, rank=1, start=1), axis=0)
    return g.add("Reshape", y, shape, rank=y.rank + 1)


def _translate(g: Graph, layer: Any, arguments: list[Any], keywords: dict[str, Any]) -> list[Value]:
    kind = get_class_name(layer)
    if kind.endswith("OpLambda") or not hasattr(layer, "supports_masking"):
        others = [value for key, value in keywords.items() if key != "name"]
        return [operate(g, getattr(layer, "symbol", kind), layer, arguments + others)]
    g.is_mixed |= str(layer.compute_dtype).endswith("float16")
    if keywords.get("training"):
        raise Unsupported("is called with training=True, which is not supported")
    if getattr(layer, "quantization_mode", None):
        raise Unsupported("is quantised; give the float model, with weights='int8'")
    if kind in ATTENTION_LAYERS:
        return attend(g, layer, arguments, keywords)
    x: Any = arguments[0] if arguments else keywords.get("inputs", keywords.get("sequences"))
    if kind in RECURRENT_LAYERS:
        states = arguments[1] if arguments[1:] else keywords.get("initial_state")
        return recur(g, layer, x, states, keywords.get("mask"))
    if isinstance(x, Value) and isinstance(keywords.get("mask"), Value):
        x = replace(x, mask=keywords["mask"])
    if kind in ("Functional", "Model", "Sequential"):
        return _call_model(g, layer, flatten(x))
    if kind in IDLE_LAYERS:
        return flatten(x)
    if kind == "Embedding":
        return [embed(g, layer, x)]
    if kind == "TimeDistributed":
        y = _distribute(g, layer.layer, x)
        return [replace(y, mask=x.mask if layer.supports_masking else None)]
    if kind not in LAYERS and kind not in MASK_LAYERS:
        raise Unsupported("is not supported")
    floats = [replace(g.cast(part), mask=part.mask) for part in flatten(x)]
    if kind in MASK_LAYERS:
        return [MASK_LAYERS[kind](g, layer, floats[0] if isinstance(x, Value) else floats)]
    mask = floats[0].mask if layer.supports_masking else None
    return [replace(LAYERS[kind](g, layer, floats[0]), mask=mask)]


def _call(g: Graph, layer: Any, arguments: list[Any], keywords: dict[str, Any]) -> list[Value]:
    outer, g.layer_name = g.layer_name, layer.name
    try:
        return _translate(g, layer, arguments, keywords)
    except Unsupported as error:
        kind = getattr(layer, "symbol", None) or get_class_name(layer)
        raise ExportError(f"{kind} '{layer.name}' {error}") from None
    finally:
        g.layer_name = outer


def _name_ports(
    tensors: list[Any], given: Sequence[str] | None, taken: list[str], option: str, owner: str
) -> list[str]:
    """By default a tensor has its layer's name, and a number if that is taken."""
    names: list[str] = []
    for tensor in tensors:
        name = stem = tensor._keras_history[0].name
        while name in taken + names:
            name = f"{stem}_{int(name[len(stem) + 1 :] or 0) + 1}"
        names.append(name)
    if given is None:
        return names
    check_names(given, option, owner, names)
    if both := {*given} & {*taken}:
        raise ExportError(f"{both.pop()!r} names an input and an output, but the names must differ")
    return list(given)


def _name_axes(name: str, shape: Sequence[int | None], is_only_sequence: bool) -> list[int | str]:
    names = ["batch", "time" if is_only_sequence else f"{name}_time"]
    names += [f"{name}_axis_{axis}" for axis in range(2, len(shape))]
    return [size or word for size, word in zip(shape, names, strict=False)]


class Export:
    """A model as ONNX. A layer with `stateful=True` adds inputs and outputs after its own.

    With `frees_batch`, the first axis is the free axis batch, whatever size Keras declares.
    """

    def __init__(
        self,
        model: Any,
        is_keras_2: bool,
        input_names: Sequence[str] | None,
        output_names: Sequence[str] | None,
        frees_batch: bool,
    ) -> None:
        inputs, outputs = map(flatten, get_ports(model))
        self.input_names = _name_ports(inputs, input_names, [], "input_names", "the model takes")
        self.output_names = _name_ports(
            outputs, output_names, self.input_names, "output_names", "the model returns"
        )
        self.graph = g = Graph(is_keras_2)

        # The batch size on which Keras insists, where the export has a free one in its place.
        sizes = (x.shape[0] for x in inputs if frees_batch and len(x.shape))
        self.keras_batch: int | None = next(filter(None, sizes), None)

        def free_batch(shape: Sequence[int | str]) -> list[int | str]:
            return ["batch", *shape[1:]] if frees_batch and shape else list(shape)

        arguments, declared = [], []
        sequences = sum(tuple(x.shape)[1:2] == (None,) for x in inputs)
        for name, x in zip(self.input_names, inputs, strict=True):
            dtype = getattr(x.dtype, "name", x.dtype)
            if dtype in ("string", "bfloat16"):
                raise ExportError(f"the input '{name}' is of {dtype}, which is not supported")
            axes = free_batch(_name_axes(name, tuple(x.shape), sequences == 1))
            arguments.append(Value(name, len(axes), dtype))
            declared.append(helper.make_tensor_value_info(name, get_onnx_type(dtype), axes))
        results = dict(zip(self.output_names, _call_model(g, model, arguments), strict=True))

        self.state_pairs = {state.input: f"{state.input}_next" for state in g.states}
        if len({*self.state_pairs} - {*self.input_names}) < len(g.states):
            raise ExportError("stateful layers need names that differ, in nested models too")
        for state in g.states:
            shape = free_batch(to_numpy(state.variable).shape)
            declared.append(
                helper.make_tensor_value_info(state.input, onnx.TensorProto.FLOAT, shape)
            )
            results[self.state_pairs[state.input]] = state.output
        g.nodes += [helper.make_node("Identity", [x.name], [name]) for name, x in results.items()]
        ends = [
            helper.make_tensor_value_info(name, get_onnx_type(x.dtype), [None] * x.rank)
            for name, x in results.items()
        ]
        self.proto = helper.make_model(
            helper.make_graph(g.nodes, model.name, declared, ends, g.weights),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=9,
            producer_name="rnnc.from_keras",
        )
