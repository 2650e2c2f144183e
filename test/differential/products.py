"""Random matrix products, convolutions, pools and Fourier transforms."""

from typing import Any

import numpy as np

from differential.graph import ONE, Graph, Size, Value, derive, fixed, product, require


def matrix(g: Graph, *shape: int) -> Value:
    """Return weights: mostly a constant, at times computed from one, or given by the caller."""
    values = g.weights(*shape)
    match g.c.pick([0] * 10 + [1, 2]):
        case 1 if values.size < 1500:
            flipped = g.constant(np.ascontiguousarray(values.T))
            return g.transpose(flipped, range(len(shape))[::-1])
        case 2 if values.size < 1500:
            return g.input(tuple(map(fixed, shape)), lambda *_: values)
    return g.constant(values)


def dense(g: Graph, x: Value, units: Size | None = None) -> Value:
    x, units = g.with_features(x), units or g.size()
    shape, depth = (*x.shape[:-1], units), int(x.shape[-1])
    require(max(product(shape).values) * depth < 8_000_000 and depth < 3000)
    bias = g.noise(int(units)) / 2 if g.c.chance(0.6) else None
    if x.rank == 2 and g.c.chance(0.5):
        alpha, beta = g.c.pick([1.0, 1.0, 0.5]), g.c.pick([1.0, 1.0, -2.0])
        weights = matrix(g, int(units), depth)
        return g.add("Gemm", shape, x, weights, bias, transB=1, alpha=alpha, beta=beta)
    sums = g.add("MatMul", shape, x, np.ascontiguousarray(g.weights(int(units), depth).T))
    return sums if bias is None else g.map("Add", sums, bias)


def from_the_left(g: Graph, x: Value) -> Value:
    require(x.rank > 1 and not (x.shape[-2].free or x.shape[-2].timed))
    rows = g.size()
    return g.add("MatMul", x.resized(x.rank - 2, rows), matrix(g, int(rows), int(x.shape[-2])), x)


def attention(g: Graph, x: Value) -> Value:
    require(x.rank > 1 and not any(size.timed for size in x.shape[-2:]))
    shape, keys = (*x.shape[:-1], x.shape[-2]), g.map("Tanh", g.twin(x.shape, is_factor=True))
    if g.c.chance(0.3):
        scores = g.add("Einsum", shape, x, keys, equation="...ik,...jk->...ij")
    else:
        order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        scores = g.add("MatMul", shape, x, g.transpose(keys, order))
    scaled = g.map("Mul", scores, max(x.shape[-1].values) ** -0.5)
    return g.add("MatMul", x.shape, g.map("Softmax", scaled), x)


def embedding(g: Graph, x: Value) -> Value:
    rows, width = g.size(), g.size()
    if g.c.chance(0.4):
        # As in a decoder, which feeds its best guess back.
        scores = dense(g, x, rows)
        tokens = g.add("ArgMax", scores.shape[:-1], scores, axis=-1, keepdims=0)
    else:
        tokens = g.integers(x.shape[:-1], fixed(0), rows, g.c.pick([np.int64, np.int32]))
    if tokens.rank and g.c.chance(0.2):
        values = np.array([-0.25, 1], np.float32)
        return g.add("OneHot", (*tokens.shape, rows), g.cast(tokens, np.int64), int(rows), values)
    return g.add("Gather", (*tokens.shape, width), g.weights(int(rows), int(width)), tokens)


def channels_second(g: Graph, x: Value) -> Value:
    x = g.with_features(x, 4 if x.rank > 3 and g.c.chance(0.7) else 3)
    others = sorted(g.c.shuffled(range(x.rank - 1)), key=lambda axis: x.shape[axis].timed)
    return g.transpose(x, [others[0], x.rank - 1, *others[1:]])


def window(g: Graph, sizes: tuple[Size, ...], *, pools: bool) -> tuple[list[Size], dict[str, Any]]:
    """Return the extents after a random window, and its attributes."""

    def draw(size: Size) -> tuple[Size, int, int, int, int, int]:
        kernel, stride = g.c.pick([1, 2, 3, 3, 5]), g.c.pick([1, 1, 1, 2, 3])
        dilation = 1 if pools else g.c.pick([1, 1, 2])
        reach = (kernel - 1) * dilation
        before = reach - g.c.below(reach + 1)
        after = g.c.pick([reach - before, 0, reach])
        require(min(size.values) + before + after > reach)
        result = derive(lambda extent: (extent + before + after - reach - 1) // stride + 1, size)
        return result, kernel, stride, dilation, before, after

    results, kernels, strides, dilations, before, after = zip(*map(draw, sizes), strict=True)
    attributes = {"kernel_shape": kernels, "strides": strides, "pads": before + after}
    return list(results), attributes | ({} if pools else {"dilations": dilations})


def convolution(g: Graph, x: Value) -> Value:
    x = channels_second(g, x)
    channels, filters = int(x.shape[1]), int(g.size())
    groups = g.c.pick([1, 1, *(n for n in (channels, 2, 3) if channels % n == 0)])
    filters = -(-filters // groups) * groups
    sizes, attributes = window(g, x.shape[2:], pools=False)
    shape, kernel = (x.shape[0], fixed(filters), *sizes), attributes["kernel_shape"]
    depth = channels // groups * int(np.prod(kernel))
    require(max(product(shape).values) * depth < 8_000_000 and depth < 3000)
    weights = g.weights(filters, depth).reshape(filters, -1, *kernel)
    bias = g.noise(filters) / 2 if g.c.chance(0.6) else None
    y = g.add("Conv", shape, x, weights, bias, group=groups, **attributes)
    return g.transpose(y, [*range(2, y.rank), 0, 1]) if g.c.chance(0.6) else y


def transposed_convolution(g: Graph, x: Value) -> Value:
    x = channels_second(g, x)
    require(x.rank == 3 and int(x.shape[1]) < 300)
    kernel, stride, filters = g.c.between(1, 4), g.c.between(1, 3), g.c.between(1, 9)
    before = g.c.below(kernel)
    length = derive(lambda extent: (extent - 1) * stride + kernel - before, x.shape[2])
    weights = g.weights(kernel, filters, int(x.shape[1])).T.copy()
    shape = (x.shape[0], fixed(filters), length)
    return g.add("ConvTranspose", shape, x, weights, strides=[stride], pads=[before, 0])


def pool(g: Graph, x: Value) -> Value:
    x = channels_second(g, x)
    if not any(size.timed for size in x.shape) and g.c.chance(0.2):
        op = g.c.pick(["GlobalAveragePool", "GlobalMaxPool"])
        return g.add(op, (*x.shape[:2], *[ONE] * (x.rank - 2)), x)
    sizes, attributes = window(g, x.shape[2:], pools=True)
    if g.c.chance(0.5):
        return g.add("MaxPool", (*x.shape[:2], *sizes), x, **attributes)
    counts = g.c.below(2)
    return g.add("AveragePool", (*x.shape[:2], *sizes), x, count_include_pad=counts, **attributes)


def with_parts(g: Graph, x: Value, parts: int) -> Value:
    """Add the axis of a number's real and imaginary parts."""
    x = g.unsqueeze(x, x.rank)
    if parts == 1:
        return x
    return g.add("Concat", (*x.shape[:-1], fixed(2)), x, g.map("Tanh", x), axis=-1)


def transform(g: Graph, x: Value) -> Value:
    require(17 <= g.model.opset < 20 and x.rank > 1)
    axis, parts = g.axis(x), g.c.between(1, 2)
    require(axis > 0)
    given = g.size() if g.c.chance(0.4) else None
    length = given or x.shape[axis]
    # ONNX Runtime's own error grows with the length.
    require(max(length.values) <= 300)
    one_sided = parts == 1 and g.c.chance(0.6)
    inverse = not one_sided and g.c.chance(0.4)
    bins = derive(lambda points: points // 2 + 1, length) if one_sided else length
    operands = with_parts(g, x, parts), *([np.int64(int(given))] if given else [])
    shape = (*x.resized(axis, bins), fixed(2))
    y = g.add("DFT", shape, *operands, axis=axis, inverse=int(inverse), onesided=int(one_sided))
    return y if inverse else g.map("Mul", y, max(length.values) ** -0.5)


def short_time_transform(g: Graph, x: Value) -> Value:
    require(g.model.opset >= 17 and x.rank == 2)
    x = g.transpose(x, [1, 0]) if x.shape[0].timed else x
    require(not x.shape[0].timed and min(x.shape[1].values) > 0)
    length, hop = g.c.between(1, min(*x.shape[1].values, 64)), g.c.between(1, 8)
    frames = derive(lambda samples: (samples - length) // hop + 1, x.shape[1])
    shape = (x.shape[0], frames, fixed(length // 2 + 1), fixed(2))
    window = g.noise(length) / np.float32(length**0.5)
    y = g.add("STFT", shape, with_parts(g, x, 1), np.int64(hop), window)
    if g.c.chance(0.5):
        return y
    squares = g.map("Mul", y, y)
    return g.add("ReduceSum", shape[:-1], squares, [-1], keepdims=0)


OPERATORS = [
    *[dense] * 6,
    *[convolution] * 3,
    *[from_the_left, attention, embedding, embedding, transposed_convolution, pool],
    *[transform, short_time_transform],
]
