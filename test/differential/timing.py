"""Random operators that move frames along a stream's time, and so look back or ahead."""

import numpy as np

from differential.graph import ONE, Graph, Value, derive, fixed, require
from differential.movement import END, cut
from differential.products import channels_second
from harness import Array


def time_axis(x: Value) -> int:
    axes = [axis for axis, size in enumerate(x.shape) if size.timed]
    require(len(axes) == 1 and min(x.shape[axes[0]].values) > 1)
    return axes[0]


def pad(g: Graph, x: Value, before: int, after: int) -> Value:
    """A negative amount crops."""
    axis = time_axis(x)
    kept = min(x.shape[axis].values) + min(before, 0) + min(after, 0)
    require(kept > 1)
    mode = g.c.pick(["constant", "constant", "edge", "reflect"])
    # ONNX Runtime cannot be asked about frames that are both cropped and repeated.
    if min(before, after) < 0 or max(before, after) + 1 >= kept:
        mode = "constant"
    pads = [0] * 2 * x.rank
    pads[axis], pads[x.rank + axis] = before, after
    shape = x.resized(axis, derive(lambda extent: extent + before + after, x.shape[axis]))
    return g.add("Pad", shape, x, pads, g.c.pick([0.0, 0.5]), mode=mode)


def padded(g: Graph, x: Value) -> Value:
    return pad(g, x, g.c.below(4), g.c.below(4))


def trimmed(g: Graph, x: Value) -> Value:
    y = cut(g, x, time_axis(x), g.c.below(3), g.c.pick([END, END, -1, -3]))
    time_axis(y)
    return y


def shifted(g: Graph, x: Value) -> Value:
    """Mix each frame with an earlier or a later one."""
    distance = g.c.pick([1, 1, 2, 5, -1, -2, -5])
    if distance > 0 and g.c.chance(0.5):
        axis = time_axis(x)
        require(not any(size.free for size in x.resized(axis)))
        start = g.noise(*map(int, x.resized(axis, fixed(distance))))
        rest = cut(g, x, axis, 0, -distance)
        time_axis(rest)
        moved = g.add("Concat", x.shape, start, rest, axis=axis)
    else:
        moved = pad(g, x, distance, -distance)
    return g.map("Sub", g.map("Tanh", moved), g.twin(x.shape) if g.c.chance(0.5) else x)


def differences(g: Graph, x: Value) -> Value:
    before, after, axis = g.c.below(3), g.c.between(1, 3), time_axis(x)
    wide = pad(g, x, before, after)
    return g.map("Sub", cut(g, wide, axis, before + after), cut(g, wide, axis, 0, -before - after))


def frames_last(g: Graph, x: Value) -> Value:
    x = channels_second(g, x)
    require(x.rank == 3 and time_axis(x) == 2 and int(x.shape[1]) < 70)
    return x


def filters(g: Graph, x: Value, kernel: int) -> Array:
    channels = int(x.shape[1])
    return g.weights(channels, channels * kernel).reshape(channels, channels, kernel)


def residual(g: Graph, x: Value) -> Value:
    """A long dilation makes the history a ring."""
    x, kernel = frames_last(g, x), g.c.between(2, 4)
    dilation = g.c.pick([1, 2, 3, 7, 40, 150])
    reach = (kernel - 1) * dilation
    after = g.c.pick([0, min(reach // 2, 40), min(reach, 3)])
    options = {"dilations": [dilation], "pads": [reach - after, after]}
    return g.map("Add", g.map("Tanh", g.map("Conv", x, filters(g, x, kernel), **options)), x)


def down_and_up(g: Graph, x: Value) -> Value:
    """One level of a U-net, whose skip is cut to the length that comes back."""
    x, stride = frames_last(g, x), g.c.between(2, 4)
    kernel = stride * g.c.between(1, 2)
    require(min(x.shape[2].values) >= kernel + stride)
    frames = derive(lambda extent: (extent - kernel) // stride + 1, x.shape[2])
    low = g.add("Conv", x.resized(2, frames), x, filters(g, x, kernel), strides=[stride])
    if g.c.chance(0.5):
        low = residual(g, g.transpose(low, [0, 2, 1]))
    length = derive(lambda extent: (extent - 1) * stride + kernel, frames)
    weights = filters(g, x, kernel).transpose(1, 0, 2).copy()
    y = g.add("ConvTranspose", x.resized(2, length), low, weights, strides=[stride])
    count = g.add("Gather", (ONE,), g.add("Shape", (fixed(3),), y), [2])
    return g.map("Add", y, g.add("Slice", y.shape, x, [0], count, [2]))


def running_mean(g: Graph, x: Value) -> Value:
    axis = time_axis(x)
    require(x.shape[axis].free)
    count = g.add("Gather", (), g.add("Shape", (fixed(x.rank),), x), np.int64(axis))
    steps = g.add("Range", (x.shape[axis],), np.int64(0), count, np.int64(1))
    divisor = g.map("Add", g.cast(steps, np.float32), 1.0)
    for _ in range(x.rank - 1 - axis):
        divisor = g.unsqueeze(divisor, divisor.rank)
    return g.map("Div", g.map("CumSum", x, np.int64(axis)), divisor)


OPERATORS = [padded, trimmed, shifted, shifted, differences, *[residual, down_and_up] * 2]
OPERATORS += [running_mean]
