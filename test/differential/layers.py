"""Random LSTM, GRU and RNN nodes, with every attribute and every kind of initial state."""

from typing import Any

import numpy as np
import onnx
from onnx import helper

from differential.graph import ONE, Graph, Shape, Value, derive, fixed, product, require
from differential.products import dense, matrix
from models import GATES, draw_activations


def time_first(g: Graph, x: Value) -> Value:
    """Return x as [time, batch, features]."""
    x = g.with_features(x, 3)
    swapped = x.shape[1].timed != g.c.chance(0.15)
    return g.transpose(x, [1, 0, 2]) if swapped else x


def initial_state(g: Graph, x: Value, shape: Shape) -> Value | None:
    """Return a state of [directions, batch, units]. In a stream it is not computed."""
    match g.c.below(5 if x.shape[0].timed else 7):
        case 1 | 2:
            return g.input(shape)
        case 3:
            return g.add("ConstantOfShape", shape, g.extents(shape))
        case 4:
            return g.expanded(shape)
        case 5:
            return g.map("Tanh", g.twin(shape))
        case 6:
            frames = g.add("Gather", x.resized(0, shape[0]), x, [0, -1][: int(shape[0])])
            return g.map("Tanh", dense(g, frames, shape[2]))
    return None


def draw_attributes(g: Graph, kind: str, *, causal: bool) -> dict[str, Any]:
    direction = g.c.pick(["forward"] * 3 + ([] if causal else ["bidirectional"] * 2 + ["reverse"]))
    attributes: dict[str, Any] = {"direction": direction}
    if g.c.chance(0.15):
        attributes["clip"] = 0.75
    if g.c.chance(0.2):
        attributes |= draw_activations(g.c.pick, kind, 1 + (direction == "bidirectional"))
    if kind == "LSTM" and g.c.chance(0.15):
        attributes["input_forget"] = 1
    if kind == "GRU":
        attributes["linear_before_reset"] = g.c.below(2)
    if g.model.opset >= 14 and g.c.chance(0.12):
        attributes["layout"] = 1
    return attributes


def recurrent(g: Graph, x: Value) -> Value:
    kind, x, units = g.c.pick(["RNN", "GRU", "GRU", "LSTM", "LSTM"]), time_first(g, x), g.size()
    time, batch, width = x.shape
    attributes = draw_attributes(g, kind, causal=time.timed)
    count, rows = 1 + (attributes["direction"] == "bidirectional"), GATES[kind] * int(units)
    work = max(product([time, batch]).values) * count * rows * (int(width) + int(units))
    require(work < 30_000_000 // 8**g.depth and int(width) < 1500)

    weights = [matrix(g, count, rows, int(size)) for size in (width, units)]
    bias = g.noise(count, 2 * rows) / 2 if g.c.chance(0.8) else None
    lengths = None
    if not time.timed and g.c.chance(0.25):
        lengths = g.integers((batch,), fixed(0), derive(lambda n: n + 1, time), np.int32)
    state = (fixed(count), batch, units)
    states = [initial_state(g, x, state) for _ in range(1 + (kind == "LSTM"))]
    peepholes = [g.noise(count, 3 * int(units)) / 2] * (kind == "LSTM" and g.c.chance(0.25))

    # The operands of layout 1 have the batch first.
    swap = [1, 0, 2] if "layout" in attributes else [0, 1, 2]
    sequence = (batch, time, state[0], units) if swap[0] else (time, *state)
    final = tuple(state[axis] for axis in swap)
    whole = not g.c.chance(0.15)
    shapes = [sequence if whole else None, *[final] * len(states)]
    edges = [g.transpose(x, swap), *weights, bias, lengths]
    edges += [initial and g.transpose(initial, swap) for initial in states]
    y, *finals = g.node(kind, shapes, *edges, *peepholes, hidden_size=int(units), **attributes)

    finals = [g.transpose(value, swap) for value in finals]
    g.model.states += [
        (initial, value)
        for initial, value in zip(states, finals, strict=True)
        if initial in g.model.inputs and not g.depth
    ]
    if not whole:
        return finals[0]
    g.pool += finals
    y = g.transpose(y, [1, 0, 2, 3] if swap[0] else [0, 2, 1, 3])
    if y.shape[2] == ONE and not g.c.chance(0.3):
        return g.add("Squeeze", y.resized(2), y, [2])
    return g.merge(y, 2)


def remove_layouts(graph: onnx.GraphProto) -> None:
    """Write layers of layout 1, which ONNX Runtime refuses, as layout 0 between transposes."""
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                remove_layouts(attribute.g)
        after = []
        for layout in [attribute for attribute in node.attribute if attribute.name == "layout"]:
            layout.i = 0
            for place, name in enumerate(node.input):
                if name and place in (0, 5, 6):
                    node.input[place] = new = f"{node.output[-1]}_in{place}"
                    nodes.append(helper.make_node("Transpose", [name], [new], perm=[1, 0, 2]))
            for place, name in enumerate(node.output):
                if name:
                    node.output[place] = old = f"{name}_out"
                    order = [1, 0, 2] if place else [2, 0, 1, 3]
                    after.append(helper.make_node("Transpose", [old], [name], perm=order))
        nodes += [node, *after]
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
