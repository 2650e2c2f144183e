"""The ONNX graph that a Keras model is translated into."""

import itertools
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper

from rnnc._feeds import Array

OPSET = 20


class Unsupported(Exception):
    """The text follows the layer's name."""


@dataclass(frozen=True)
class Value:
    name: str
    rank: int
    dtype: str = "float32"
    # Keras's mask: booleans for all axes but the last.
    mask: "Value | None" = None


@dataclass
class Expectations:
    """What a model's layers expect of an input, so that the check can draw such values."""

    mean: Array | float = 0
    spread: Array | float = 1
    vocabulary: int | None = None
    mask_value: float | None = None


@dataclass
class State:
    """A state of a layer with `stateful=True`, which becomes an input and an output."""

    variable: Any
    input: str
    output: Value


def to_numpy(tensor: Any) -> Array:
    """Takes a variable or a tensor of any back end."""
    tensor = tensor.detach().cpu() if hasattr(tensor, "detach") else tensor
    if "bfloat16" in str(getattr(tensor, "dtype", "")) and hasattr(tensor, "float"):
        tensor = tensor.float()
    return np.asarray(tensor.numpy() if hasattr(tensor, "numpy") else tensor)


def flatten(nest: Any) -> list[Any]:
    """The leaves of lists, tuples and dicts, in the order that Keras gives them."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in (nest if isinstance(nest, OrderedDict) else sorted(nest))]
    if isinstance(nest, list | tuple):
        return [leaf for part in nest for leaf in flatten(part)]
    return [nest]


def get_onnx_type(dtype: str) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@dataclass
class Graph:
    # Keras 2, which lives on as tf_keras, differs in a few activations and in how masks merge.
    is_keras_2: bool
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    weights: list[onnx.TensorProto] = field(default_factory=list)
    states: list[State] = field(default_factory=list)
    expectations: dict[str, Expectations] = field(default_factory=dict)
    # Whether Keras computes some layer in 16 bits, where this graph has float32.
    is_mixed: bool = False
    # The layer that is being translated. Its nodes and weights go by its name.
    layer_name: str = ""
    numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    def make_name(self) -> str:
        return f"{self.layer_name}/{next(self.numbers)}"

    def add_node(self, kind: str, inputs: list[Value], count: int, **attributes: Any) -> list[str]:
        outputs = [self.make_name() for _ in range(count)]
        names = [x.name for x in inputs]
        self.nodes.append(helper.make_node(kind, names, outputs, outputs[0], **attributes))
        return outputs

    def add(
        self, kind: str, *inputs: Any, rank: int | None = None, dtype: str = "", **attributes: Any
    ) -> Value:
        """By default, the result has the highest rank of the inputs, and the first one's type.

        A list among the inputs is a constant of int64, and a number is one of float32.
        """
        values = [
            x if isinstance(x, Value) else self.constant(x, "int64" if np.ndim(x) else "float32")
            for x in inputs
        ]
        (name,) = self.add_node(kind, values, 1, **attributes)
        rank = max(x.rank for x in values) if rank is None else rank
        return Value(name, rank, dtype or values[0].dtype)

    def constant(self, value: Any, dtype: str) -> Value:
        tensor = onnx.numpy_helper.from_array(np.asarray(value, dtype))
        return self.add("Constant", rank=np.ndim(value), dtype=dtype, value=tensor)

    def weight(self, tensor: Any) -> Value:
        array, name = to_numpy(tensor).astype(np.float32), self.make_name()
        self.weights.append(onnx.numpy_helper.from_array(array, name))
        return Value(name, array.ndim)

    def cast(self, x: Value, dtype: str = "float32") -> Value:
        return x if x.dtype == dtype else self.add("Cast", x, dtype=dtype, to=get_onnx_type(dtype))

    def unsqueeze(self, x: Value, axis: int) -> Value:
        return self.add("Unsqueeze", x, [axis], rank=x.rank + 1)

    def reduce(self, kind: str, x: Value, axes: list[int], keep: bool = False) -> Value:
        return self.add(kind, x, axes, rank=x.rank - len(axes) * (not keep), keepdims=int(keep))

    def where(self, mask: Value, x: Value, other: Value | float) -> Value:
        """The mask lacks the last axis."""
        return self.add("Where", self.unsqueeze(mask, -1), x, other, dtype="float32")

    def any(self, flags: Value, axes: list[int], keep: bool = False) -> Value:
        return self.cast(self.reduce("ReduceMax", self.cast(flags), axes, keep), "bool")

    def differs(self, x: Value, number: float) -> Value:
        return self.add("Not", self.add("Equal", x, self.constant(number, x.dtype), dtype="bool"))

    def expect(self, x: Value) -> Expectations:
        """Those of the input that `x` is, or else some that nothing reads."""
        return self.expectations.setdefault(x.name, Expectations())
