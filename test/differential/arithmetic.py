"""Random elementwise operators and reductions. All keep their results finite and moderate."""

import numpy as np

from differential.graph import ONE, Graph, Value, derive, fixed, require

FUNCTIONS = [
    *["Neg", "Tanh", "Tanh", "Sigmoid", "Sigmoid", "Relu", "Relu", "Abs", "Softplus", "Softsign"],
    *["LeakyRelu", "Elu", "Selu", "HardSigmoid", "Erf", "Sin", "Cos", "Atan", "Identity"],
]


def unary(g: Graph, x: Value) -> Value:
    return g.map(g.c.pick(FUNCTIONS), x)


def positive(g: Graph, x: Value) -> Value:
    return g.map("Add", g.map("Abs", x), 0.5)


def restricted(g: Graph, x: Value) -> Value:
    """Apply a function that needs its argument within a range."""
    match g.c.below(5):
        case 4:
            return g.map(g.c.pick(["Tanh", "Sigmoid"]), g.map("Mul", x, g.c.pick([6.0, 20.0])))
        case 0:
            return g.map("Clip", x, g.c.pick([-0.5, None]), g.c.pick([0.25, None]))
        case 1:
            return g.map(g.c.pick(["Sqrt", "Log", "Reciprocal"]), positive(g, x))
        case 2:
            return g.map(g.c.pick(["Exp", "Sinh"]), g.map("Clip", x, -2.0, 2.0))
    return g.map("Pow", positive(g, g.map("Tanh", x)), g.c.pick([2.0, 0.5, 3.0, -1.0, 1.7]))


def binary(g: Graph, x: Value) -> Value:
    op = g.c.pick(["Add", "Add", "Add", "Mul", "Mul", "Sub", "Max", "Min", "Div"])
    left, right = g.c.shuffled([x, g.partner(x)])
    return g.add(op, x.shape, left, positive(g, right) if op == "Div" else right)


def condition(g: Graph, x: Value) -> Value:
    if g.c.chance(0.3):
        return g.input(x.shape, lambda extents, _: np.asarray(g.noise(*extents) > 0))
    if x.rank > 1 and not any(size.timed for size in x.shape) and g.c.chance(0.3):
        # A mask from the lengths of the sequences.
        time, batch, *rest = x.shape
        steps = g.add("Range", (time,), 0, g.add("Squeeze", (), g.extent(time), [0]), 1)
        lengths = g.integers((batch,), fixed(0), derive(lambda n: n + 1, time))
        mask = g.add("Less", (time, batch), g.unsqueeze(steps, 1), lengths)
        for _ in rest:
            mask = g.unsqueeze(mask, mask.rank)
        return mask
    op = g.c.pick(["Greater", "Less", "GreaterOrEqual"])
    holds = g.map(op, x, g.partner(x) if g.c.chance(0.3) else 0.137)
    if g.c.chance(0.3):
        other = g.map("Not", g.map("Less", x, -0.31))
        return g.map(g.c.pick(["And", "Or", "Xor"]), holds, other)
    return holds


def select(g: Graph, x: Value) -> Value:
    holds = condition(g, x)
    if g.c.chance(0.2):
        g.leaves.append(holds)
    if g.c.chance(0.3):
        return g.map("Mul", x, g.cast(holds, np.float32))
    return g.add("Where", x.shape, holds, *g.c.shuffled([x, g.partner(x)]))


def integer(g: Graph, x: Value) -> Value:
    """Compute with integers, and mix the result in."""
    dtype = g.c.pick([np.int64, np.int32])
    n = g.integers(x.shape[g.c.below(x.rank + 1) :], fixed(-90), fixed(90), dtype)
    for _ in range(g.c.between(1, 3)):
        op = g.c.pick(["Add", "Sub", "Mul", "Div", "Mod", "Max", "Min"])
        n = g.map(op, n, np.asarray(g.c.pick([3, -7, 1, 16]), dtype))
    if g.c.chance(0.3):
        n = g.cast(n, g.c.pick([np.int8, np.uint8, np.int16]))
    if g.c.chance(0.3):
        g.leaves.append(n)
    return g.map("Add", x, g.map("Softsign", g.cast(n, np.float32)))


def reduce(g: Graph, op: str, x: Value, axes: list[int], *, keep: bool) -> Value:
    shape = tuple(ONE if a in axes else s for a, s in enumerate(x.shape) if keep or a not in axes)
    spelled = np.array([g.spell(x, axis) for axis in axes], np.int64)
    if op == "ReduceSum" or g.model.opset >= 18:
        return g.add(op, shape, x, spelled, keepdims=int(keep))
    return g.add(op, shape, x, axes=spelled, keepdims=int(keep))


def reduction(g: Graph, x: Value) -> Value:
    op = "Reduce" + g.c.pick(["Mean", "Mean", "Sum", "Max", "Min", "L2", "LogSumExp", "Prod"])
    axes = sorted({g.axis(x) for _ in range(g.c.between(1, 2))})
    keep = not g.c.chance(0.4)
    reduced = reduce(g, op, g.map("Tanh", x) if op == "ReduceProd" else x, axes, keep=keep)
    return g.map("Sub", x, reduced) if keep and g.c.chance(0.5) else reduced


def along_axis(g: Graph, x: Value) -> Value:
    op, axis = g.c.pick(["Softmax", "Softmax", "LogSoftmax", "CumSum"]), g.axis(x)
    if op == "CumSum":
        return g.map(op, x, g.spell(x, axis), exclusive=g.c.below(2), reverse=g.c.below(2))
    return g.map(op, x, axis=g.spell(x, axis))


def rank(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    if g.c.chance(0.5):
        count = g.c.between(1, min(x.shape[axis].values))
        shape = x.resized(axis, fixed(count))
        return g.node("TopK", [shape, shape], x, [count], axis=axis, largest=g.c.below(2))[0]
    op, last = g.c.pick(["ArgMax", "ArgMin"]), g.c.below(2)
    best = g.add(op, x.resized(axis, ONE), x, axis=axis, select_last_index=last)
    if g.c.chance(0.3):
        g.leaves.append(best)
    return g.add("GatherElements", best.shape, x, best, axis=axis)


def normalise(g: Graph, x: Value) -> Value:
    # A large epsilon, since nearly equal elements would magnify their rounding.
    if g.model.opset >= 17 and not g.c.chance(0.4):
        x = g.with_features(x)
        scale, bias = (g.noise(int(x.shape[-1])) for _ in range(2))
        return g.map("LayerNormalization", x, scale, bias, epsilon=0.05)
    require(x.rank > 1 and not (x.shape[1].free or x.shape[1].timed))
    scale, bias, mean, variance = (g.noise(int(x.shape[1])) for _ in range(4))
    if x.rank > 2 and not any(size.timed for size in x.shape) and g.c.chance(0.4):
        return g.map("InstanceNormalization", x, scale, bias, epsilon=0.05)
    if g.model.weight_type == "f32":
        return g.map("BatchNormalization", x, scale, bias, mean, variance + 2)
    # The factor may go into the weights before it, which only a power of two leaves exact.
    scale = np.copysign(np.where(variance < 0, 1, 2), scale).astype(np.float32)
    return g.map("BatchNormalization", x, scale, bias, mean, np.full_like(mean, 3), epsilon=1.0)


OPERATORS = [
    *[unary, binary] * 4,
    *[reduction, along_axis, select] * 2,
    *[restricted, integer, rank, normalise],
]
