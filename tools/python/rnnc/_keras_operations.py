"""What a Keras model computes between its layers, as in `x[:, -1] * 2`.

Keras 3 also spells out its masks in these operations.
"""

from typing import Any

import numpy as np

from rnnc._keras_graph import Graph, Unsupported, Value

_END = 2**63 - 1
# By the classes of keras.ops, and by the symbols of Keras 2's TFOpLambda.
_ARITHMETIC = {
    **dict.fromkeys(("Add", "__operators__.add", "math.add"), "Add"),
    **dict.fromkeys(("Subtract", "math.subtract"), "Sub"),
    **dict.fromkeys(("Multiply", "math.multiply"), "Mul"),
    **dict.fromkeys(("Divide", "TrueDivide", "math.divide", "math.truediv"), "Div"),
    **dict.fromkeys(("Negative", "math.negative"), "Neg"),
    **dict.fromkeys(("Absolute", "Abs", "math.abs"), "Abs"),
    **dict.fromkeys(("Maximum", "math.maximum"), "Max"),
    **dict.fromkeys(("Minimum", "math.minimum"), "Min"),
    **{name: name for name in ("Exp", "Log", "Relu", "Sigmoid", "Sqrt", "Tanh")},
    **{f"math.{name.lower()}": name for name in ("Exp", "Log", "Sigmoid", "Sqrt", "Tanh")},
}
_REDUCTIONS = {"Max": "ReduceMax", "Mean": "ReduceMean", "Min": "ReduceMin", "Sum": "ReduceSum"}


def _index(g: Graph, x: Value, key: Any) -> Value:
    keys = list(key) if isinstance(key, tuple | list) else [key]
    # Keras 2 stores a slice as a dict.
    keys = [slice(k["start"], k["stop"], k["step"]) if isinstance(k, dict) else k for k in keys]
    axis = 0
    for position, part in enumerate(keys):
        if part is Ellipsis:
            axis = x.rank - sum(later is not None for later in keys[position + 1 :])
        elif isinstance(part, int):
            x = g.add("Gather", x, g.constant(part, "int64"), rank=x.rank - 1, axis=axis)
        elif part is None:
            x, axis = g.unsqueeze(x, axis), axis + 1
        elif isinstance(part, slice) and all(
            isinstance(bound, int | None) for bound in (part.start, part.stop, part.step)
        ):
            if part != slice(None):
                step = part.step or 1
                first, last = (0, _END) if step > 0 else (-1, -_END)
                start = first if part.start is None else part.start
                stop = last if part.stop is None else part.stop
                x = g.add("Slice", x, [start], [stop], [axis], [step])
            axis += 1
        else:
            raise Unsupported("has an index that is neither a number nor a slice of numbers")
    return x


def operate(g: Graph, name: str, operation: Any, arguments: list[Any]) -> Value:
    x = arguments[0]
    if name in _ARITHMETIC:
        operands = [g.cast(a) if isinstance(a, Value) else g.weight(a) for a in arguments]
        return g.add(_ARITHMETIC[name], *operands)
    if name in ("GetItem", "__operators__.getitem"):
        return _index(g, x, arguments[1])
    if name in _REDUCTIONS or name == "Any":
        axes = np.ravel(range(x.rank) if operation.axis is None else operation.axis).tolist()
        if name == "Any":
            return g.any(x, axes, operation.keepdims)
        return g.reduce(_REDUCTIONS[name], g.cast(x), axes, operation.keepdims)
    if name == "NotEqual" and isinstance(x, Value) and isinstance(arguments[1], int | float):
        return g.differs(x, arguments[1])
    if name in ("LogicalAnd", "LogicalOr"):
        return g.add(name.removeprefix("Logical"), *(g.cast(a, "bool") for a in arguments))
    if name == "ExpandDims" and isinstance(operation.axis, int):
        return g.unsqueeze(x, operation.axis)
    if name == "Concatenate":
        return g.add("Concat", *x, axis=operation.axis)
    if name in ("OnesLike", "ZerosLike"):
        fill = g.constant(name == "OnesLike", operation.dtype or x.dtype)
        return g.add("Expand", fill, g.add("Shape", x, rank=1), rank=x.rank)
    raise Unsupported("is not supported")
