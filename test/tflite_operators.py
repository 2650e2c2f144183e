"""TFLite files that use many operators, each for an output of its own."""

from typing import Any

import numpy as np

from tflite_files import BOOL, FLOAT, INT32, File, Graph, Shape, Tensor, Type
from tflite_models import BYTES, Maker, add_resources, add_while


def make_elementwise() -> File:
    m = Maker(0)
    g, x, y = m.graph, m.graph.input([3, 4]), m.graph.input([4])
    positive, whole = g.op("EXP", x), g.op("CAST", g.op("MUL", x, 5.0), type=INT32)
    less, first = g.op("LESS", x, y, type=BOOL), g.input([3], BOOL)
    unary = """ABS CEIL COS ELU FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX L2_NORMALIZATION NEG RELU
        RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN SQUARE TANH ZEROS_LIKE"""
    binary = "DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE SUB"
    comparisons = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS_EQUAL"
    return m.finish(
        *(g.op(code, x) for code in unary.split()),
        *(g.op(code, positive) for code in ["LOG", "SQRT", "RSQRT"]),
        *(g.op(code, x, [0.5, -0.25, 2.0, -1.0]) for code in binary.split()),
        *(g.op(code, whole, [3, -3, 2, -2]) for code in ["DIV", "FLOOR_DIV", "FLOOR_MOD"]),
        *(g.op(code, whole, 1, type=BOOL) for code in comparisons.split()),
        *(g.op("GELU", x, approximate=choice) for choice in (False, True)),
        g.op("ADD", whole, whole, fusedActivationFunction=3),
        g.op("ADD_N", x, positive, x),
        g.op("POW", positive, y),
        g.op("LEAKY_RELU", x, alpha=0.3),
        g.op("SOFTMAX", x, beta=0.5),
        g.op("LOGICAL_OR", g.op("LOGICAL_NOT", less), g.constant([1, 0, 0, 1], BOOL)),
        g.op("SELECT", first, x, positive, shape=x.shape, type=FLOAT),
        g.op("SELECT_V2", less, x, y, type=FLOAT),
    )


def make_shapes() -> File:
    m = Maker(0)
    g, x, picks = m.graph, m.graph.input([2, 6, 4]), m.graph.input([2, 3], INT32)
    halves, parts, top = ([g.tensor([2, 3, 4]) for _ in range(2)] for _ in range(3))
    g.add("SPLIT_V", [x, [2, -1], 1], halves, numSplits=2)
    g.add("UNPACK", [x], parts, num=2, axis=-3)
    g.add("TOPK_V2", [x, 2], top := [top[0], g.tensor([2, 6, 2], INT32)])
    blocks = g.op("SPACE_TO_BATCH_ND", x, [4], [[1, 1]])
    images, pads = m.reshape(x, 2, 3, 4, 2), [[0, 0], [2, 1], [0, 3]]
    start = g.op("MUL", g.input([3], INT32), [1, 3, 1])
    spectrum = g.op(
        "RFFT2D", m.reshape(x, 4, 1, 12), [1, 16], shape=[4, 1, 9], type=Type("complex64")
    )

    def cut(begin: Shape, end: Shape, strides: Shape, **masks: Any) -> Tensor:
        return g.op("STRIDED_SLICE", x, begin, end, strides, **masks)

    return m.finish(
        *halves,
        *parts,
        *top,
        blocks,
        g.op("BATCH_TO_SPACE_ND", blocks, [2], [[1, 0]]),
        g.op("SPACE_TO_BATCH_ND", images, [3, 2], [[0, 0], [1, 1]]),
        g.op("BATCH_TO_SPACE_ND", m.reshape(x, 6, 2, 2, 2), [3, 2], [[1, 0], [0, 1]]),
        cut([0, -2, 3], [0, 0, 0], [1, -2, -1], beginMask=1, endMask=5),
        cut([0, 0, -1], [0, 0, 0], [1, 1, 1], ellipsisMask=1, newAxisMask=2, shrinkAxisMask=4),
        cut([1, 0, 1], [2, 0, 2], [1, 1, 1], shrinkAxisMask=1, newAxisMask=2),
        cut([0, 2, 1], [1, 3, 2], [1, 1, 1], offset=True),
        g.op("SLICE", x, [1, 2, 0], [-1, 3, 2], shape=[1, 3, 2]),
        g.op("GATHER", x, picks, axis=-1),
        g.op("GATHER", x, picks, axis=1, batchDims=1),
        g.op("GATHER_ND", x, [[1, 5], [0, 2]]),
        g.op("EMBEDDING_LOOKUP", m.reshape(picks, 6), g.bytes(m.draw(3, 8)), type=FLOAT),
        g.op("ONE_HOT", g.op("SUB", picks, 1), 3, 2.0, -1.0, type=FLOAT, axis=1),
        g.op("DYNAMIC_UPDATE_SLICE", x, m.draw(2, 2, 4), start),
        g.op("PADV2", x, pads, 1.5),
        *(g.op("MIRROR_PAD", x, pads, mode=mode) for mode in (0, 1)),
        g.op("PACK", x, x, valuesCount=2, axis=-1),
        g.op("REVERSE_V2", x, [1]),
        g.op("REVERSE_SEQUENCE", x, [2, 5], seqDim=1),
        g.op("TRANSPOSE", x, [2, 0, 1]),
        g.op("SQUEEZE", g.op("EXPAND_DIMS", x, -2), squeezeDims=[-2]),
        g.op("TILE", x, [1, 2, 1]),
        g.op("BROADCAST_TO", x, [2, 2, 6, 4]),
        g.op("BROADCAST_ARGS", [2, 1], [3, 1, 5], type=INT32),
        g.op("RANGE", 1, g.op("RANK", x, shape=[], type=INT32), 1),
        g.op("MEAN", x, [1, -2]),
        g.op("SUM", x, [0, 2], keepDims=True),
        g.op("REDUCE_ANY", g.op("LESS", x, -1.0, type=BOOL), [1]),
        g.op("ARG_MAX", x, 1, type=INT32, outputType=2),
        g.op("CUMSUM", x, 1, exclusive=True, reverse=True),
        g.op("BATCH_MATMUL", x, x, adjX=True),
        *(g.op(code, m.reshape(spectrum, 4, 9), type=FLOAT) for code in ["COMPLEX_ABS", "IMAG"]),
        *(
            g.op(code, images, [5, 7], alignCorners=way == 1, halfPixelCenters=way == 2)
            for code in ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"]
            for way in range(3)
        ),
    )


def make_quantised() -> File:
    m = Maker(0, "int8")
    g, x = m.graph, m.graph.input([2, 8], BYTES)
    unsigned = g.op("QUANTIZE", x, type=Type("uint8", 1 / 30, 120))
    nibbles = g.constant(np.arange(16) * 0x3B % 256, Type("uint8"))
    nibbles = g.tensor([4, 8], Type("int4", 0.05), buffer=g.table.tensors[nibbles.index].buffer)
    return m.finish(
        g.op("PAD", x, [[1, 0], [0, 2]]),
        g.op("DEQUANTIZE", x, type=FLOAT),
        g.op("CONCATENATION", unsigned, g.input([2, 8], Type("uint8", 1 / 50, 3))),
        g.op("MEAN", x, [1]),
        g.op("SOFTMAX", x, type=Type("int8", 1 / 256, -128), beta=1),
        g.op("FULLY_CONNECTED", x, nibbles, None),
    )


def make_variables() -> File:
    """A variable that changes within a loop and a branch, and one that is only read."""
    m = Maker(0)
    g = m.graph
    total, gain = add_resources(
        m,
        total=lambda once: once.op("TANH", once.constant([1.0, 2.0])),
        gain=lambda once: once.constant([0.5, -0.5]),
    )

    def read(graph: Graph, handle: Tensor) -> Tensor:
        return graph.op("READ_VARIABLE", handle, shape=[2], type=FLOAT)

    def step(at: Tensor, x: Tensor, total: Tensor, gain: Tensor) -> list[Tensor]:
        h = m.graph
        scaled = h.op("MUL", read(h, total), read(h, gain))
        h.add("ASSIGN_VARIABLE", [total, h.op("ADD", scaled, x)], [])
        return [h.op("ADD", at, 1), x, total, gain]

    x = g.input([2])
    add_while(
        m,
        [g.constant(0), x, total, gain],
        lambda at, *_: m.graph.op("LESS", at, 3, type=BOOL),
        step,
    )
    branches = [Graph(m.file), Graph(m.file)]
    for branch, code in zip(branches, ["NEG", "ABS"], strict=True):
        handle, value = branch.input([], total.type), branch.input([2])
        if code == "NEG":
            branch.add("ASSIGN_VARIABLE", [handle, value], [])
        branch.give(branch.op(code, value))
    indices = {"thenSubgraphIndex": branches[0].index, "elseSubgraphIndex": branches[1].index}
    chosen = g.op("IF", g.input([1], BOOL), total, x, shape=[2], type=FLOAT, **indices)
    return m.finish(chosen, read(g, total))


COLLECTIONS = [make_elementwise, make_shapes, make_quantised, make_variables]
