"""Random operators that move elements."""

import numpy as np

from differential.graph import ONE, Graph, Value, derive, fixed, product, require

END = 2**63 - 1


def transpose(g: Graph, x: Value) -> Value:
    return g.transpose(x, g.c.shuffled(range(x.rank)))


def cut(g: Graph, x: Value, axis: int, start: int, end: int = END, step: int = 1) -> Value:
    def count(extent: int) -> int:
        # Backwards, ONNX clamps a start that is too far to the left, where Python gives nothing.
        return len(range(extent)[max(start, -extent) : end : step])

    shape = x.resized(axis, derive(count, x.shape[axis]))
    return g.add("Slice", shape, x, [start], [end], [g.spell(x, axis)], [step])


def slice_(g: Graph, x: Value) -> Value:
    axis, step = g.axis(x), g.c.pick([1, 1, 1, 2, 3, -1, -1, -2])
    least = min(x.shape[axis].values)
    low, high = sorted(g.c.below(least) for _ in range(2))
    if step < 0:
        start, end = g.c.pick([-1, END, high, low - least]), g.c.pick([-END, -END, low])
    else:
        start, end = g.c.pick([0, low, low, low - least]), g.c.pick([END, high + 1, -1, least + 2])
    return cut(g, x, axis, start, end, step)


def shift(g: Graph, x: Value) -> Value:
    """Rotate an axis. One of the two parts is empty if the axis is short."""
    axis, place = g.axis(x), g.c.pick([1, -1, 2, -3])
    parts = cut(g, x, axis, place), cut(g, x, axis, 0, place)
    return g.add("Concat", x.shape, *(g.map("Tanh", part) for part in parts), axis=axis)


def split(g: Graph, x: Value) -> Value:
    axis = g.axis(x, known=True)
    extent = int(x.shape[axis])
    ends = sorted({0, extent, *(g.c.below(extent) for _ in range(2))})
    sizes = np.diff(ends)
    shapes = [x.resized(axis, fixed(int(size))) for size in sizes]
    *others, last = g.c.shuffled(g.node("Split", shapes, x, sizes, axis=g.spell(x, axis)))
    g.pool += others
    return last


def concat(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    fits = [
        value
        for value in g.pool[::-1]
        if value.rank == x.rank
        and value.resized(axis) == x.resized(axis)
        and not value.shape[axis].timed
    ]
    parts = [x]
    for _ in range(g.c.between(1, 2)):
        fresh = g.c.chance(0.3) or not fits
        parts.append(g.twin(x.resized(axis, g.size())) if fresh else g.c.pick(fits))
    total = derive(lambda *extents: sum(extents), *(part.shape[axis] for part in parts))
    return g.add("Concat", x.resized(axis, total), *g.c.shuffled(parts), axis=g.spell(x, axis))


def reshape(g: Graph, x: Value) -> Value:
    match g.c.below(5):
        case 0:
            return g.unsqueeze(x, g.c.below(x.rank + 1))
        case 1:
            require(ONE in x.shape)
            axis = x.shape.index(ONE)
            return g.add("Squeeze", x.resized(axis), x, [g.spell(x, axis)])
        case 2:
            require(x.rank > 1)
            axis = g.c.below(x.rank - 1)
            require(not any(size.timed for size in x.shape[axis : axis + 2]))
            return g.merge(x, axis)
        case 3:
            axis = g.c.below(x.rank + 1)
            require(not any(size.timed for size in x.shape) or x.shape[:axis] == x.shape[:1])
            shape = product(x.shape[:axis]), product(x.shape[axis:])
            return g.add("Flatten", shape, x, axis=axis)
    # Two axes are dealt out anew, which no stride can express after a transpose.
    first = g.axis(x, known=True)
    dealt = x.shape[first : first + g.c.between(1, 2)]
    require(not any(size.free or size.timed for size in dealt))
    total = int(product(dealt))
    factor = g.c.pick([f for f in range(1, total + 1) if total % f == 0])
    parts = fixed(factor), fixed(total // factor)
    wanted = (*x.shape[:first], *parts, *x.shape[first + len(dealt) :])
    return g.add("Reshape", wanted, x, g.extents(wanted))


def repeat(g: Graph, x: Value) -> Value:
    if g.c.chance(0.5):
        axis = g.c.below(x.rank + 1)
        x = g.unsqueeze(x, axis)
        shape = x.resized(axis, g.c.pick([fixed(3), *(s for s in g.model.dims if not s.timed)]))
        return g.add("Expand", shape, x, g.extents(shape))
    axis, times = g.axis(x), g.c.between(2, 3)
    shape = x.resized(axis, derive(lambda extent: extent * times, x.shape[axis]))
    return g.add("Tile", shape, x, [times if a == axis else 1 for a in range(x.rank)])


def pad(g: Graph, x: Value) -> Value:
    axis, mode = g.axis(x), g.c.pick(["constant", "constant", "edge", "reflect"])
    limit = min(x.shape[axis].values) if mode == "reflect" else 4
    pads = [0] * 2 * x.rank
    pads[axis], pads[x.rank + axis] = g.c.below(limit), g.c.below(limit)
    shape = x.resized(axis, derive(lambda extent: extent + sum(pads), x.shape[axis]))
    return g.add("Pad", shape, x, pads, g.c.pick([0.0, 0.5]), mode=mode)


def gather(g: Graph, x: Value) -> Value:
    axis = g.axis(x)
    size, negative = x.shape[axis], derive(lambda extent: -extent, x.shape[axis])
    if g.c.chance(0.25):
        picks = g.integers(x.resized(axis, fixed(g.c.between(1, 4))), negative, size)
        return g.add("GatherElements", picks.shape, x, picks, axis=axis)
    if axis == 0 and g.c.chance(0.3):
        picks = g.integers((fixed(3), ONE), negative, size)
        return g.add("GatherND", x.resized(0, fixed(3)), x, picks)
    shape = g.c.pick([(), (), (ONE,), (fixed(3),), (fixed(2), fixed(2))])
    picks = g.integers(shape, negative, size, g.c.pick([np.int64, np.int32]))
    return g.add("Gather", x.resized(axis, *shape), x, picks, axis=g.spell(x, axis))


def scatter(g: Graph, x: Value) -> Value:
    require(x.rank and not any(size.timed for size in x.shape))
    # Indices may repeat only where the order of the updates does not matter.
    adds = g.model.opset >= 16 and g.c.chance(0.5)
    count, extra = (fixed(3), {"reduction": "add"}) if adds else (ONE, {})
    if g.c.chance(0.5):
        rows = g.integers((count, ONE), fixed(0), x.shape[0])
        return g.map("ScatterND", x, rows, g.twin(x.resized(0, count)), **extra)
    axis = g.axis(x)
    places = g.integers(x.resized(axis, count), fixed(0), x.shape[axis])
    return g.map("ScatterElements", x, places, g.twin(places.shape), axis=axis, **extra)


def mask_or_reverse(g: Graph, x: Value) -> Value:
    require(x.rank > 1 and not any(size.timed for size in x.shape))
    if g.model.opset >= 14 and g.c.chance(0.5):
        return g.map("Trilu", x, g.c.pick([0, 1, -1, 3]), upper=g.c.below(2))
    time = g.c.below(2)
    lengths = g.integers((x.shape[1 - time],), ONE, derive(lambda n: n + 1, x.shape[time]))
    return g.map("ReverseSequence", x, lengths, time_axis=time, batch_axis=1 - time)


def resize(g: Graph, x: Value) -> Value:
    axis, times = g.axis(x), g.c.between(2, 3)
    scales = np.array([times if a == axis else 1 for a in range(x.rank)], np.float32)
    shape = x.resized(axis, derive(lambda extent: extent * times, x.shape[axis]))
    linear = x.rank in (2, 4) and axis >= x.rank - 2 and g.c.chance(0.5)
    return g.add("Resize", shape, x, None, scales, mode="linear" if linear else "nearest")


def follow_time(g: Graph, x: Value) -> Value:
    """Drop, delay or thin out frames, or take the last one, as a stream can."""
    axes = [axis for axis, size in enumerate(x.shape) if size.timed]
    require(axes)
    axis, delay = axes[0], g.c.between(1, 3)
    match g.c.below(4):
        case 0:
            return g.add("Gather", x.resized(axis), x, -1, axis=axis)
        case 1:
            return cut(g, x, axis, delay - 1, step=g.c.between(1, 3))
    pads = [delay if a == axis else 0 for a in range(2 * x.rank)]
    shape = x.resized(axis, derive(lambda extent: extent + delay, x.shape[axis]))
    earlier = cut(g, g.add("Pad", shape, x, pads, g.c.pick([0.0, 0.5])), axis, 0, -delay)
    return g.map("Sub", x, earlier)


OPERATORS = [
    *[transpose, slice_, reshape, concat] * 3,
    *[split, gather, follow_time] * 2,
    *[shift, repeat, pad, scatter, mask_or_reverse, resize],
]
