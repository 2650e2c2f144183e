"""Keras's recurrent layers, each as an ONNX Scan of its cell.

ONNX's own LSTM and GRU have no mask, and only some activations. rnnc makes the same code of both.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper

from rnnc._keras_graph import Graph, State, Unsupported, Value, flatten, get_onnx_type, to_numpy
from rnnc._keras_layers import activate, get_class_name


def _split(cell: Any, count: int) -> list[tuple[Any, Any, Any, Any]]:
    """For each gate: its columns of the two matrices, and its one or two biases."""
    biases = list(np.atleast_2d(to_numpy(cell.bias))) if cell.use_bias else []
    arrays = [to_numpy(cell.kernel), to_numpy(cell.recurrent_kernel), *biases]
    parts: list[Any] = [np.split(array, count, -1) for array in arrays]
    return list(zip(*parts, *[[None] * count] * (2 - len(biases)), strict=True))


def _product(g: Graph, x: Value, matrix: Any, bias: Any) -> Value:
    y = g.add("MatMul", x, g.weight(matrix))
    return y if bias is None else g.add("Add", y, g.weight(bias))


def _sum_gate(g: Graph, x: Value, h: Value, gate: tuple[Any, Any, Any, Any]) -> Value:
    w, r, bias, second_bias = gate
    bias = bias if second_bias is None else bias + second_bias
    return g.add("Add", _product(g, x, w, bias), _product(g, h, r, None))


def _step_simple(g: Graph, cell: Any, x: Value, h: Value) -> list[Value]:
    return [activate(g, cell.activation, _sum_gate(g, x, h, _split(cell, 1)[0]))]


def _step_lstm(g: Graph, cell: Any, x: Value, h: Value, c: Value) -> list[Value]:
    functions = [cell.recurrent_activation] * 2 + [cell.activation, cell.recurrent_activation]
    write, keep, new, read = (
        activate(g, function, _sum_gate(g, x, h, gate))
        for function, gate in zip(functions, _split(cell, 4), strict=True)
    )
    c = g.add("Add", g.add("Mul", keep, c), g.add("Mul", write, new))
    return [g.add("Mul", read, activate(g, cell.activation, c)), c]


def _step_gru(g: Graph, cell: Any, x: Value, h: Value) -> list[Value]:
    *gates, last = _split(cell, 3)
    keep, reset = (activate(g, cell.recurrent_activation, _sum_gate(g, x, h, a)) for a in gates)
    if cell.reset_after:
        w, r, bias, second_bias = last
        past = g.add("Mul", reset, _product(g, h, r, second_bias))
        sums = g.add("Add", _product(g, x, w, bias), past)
    else:
        sums = _sum_gate(g, x, g.add("Mul", reset, h), last)
    new = activate(g, cell.activation, sums)
    return [g.add("Add", new, g.add("Mul", keep, g.add("Sub", h, new)))]


# For each cell, a letter for each of its states, and the function that gives the next ones.
_CELLS: dict[str, tuple[str, Callable[..., list[Value]]]] = {
    "GRUCell": ("h", _step_gru),
    "LSTMCell": ("hc", _step_lstm),
    "SimpleRNNCell": ("h", _step_simple),
}


def _declare(x: Value) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(x.name, get_onnx_type(x.dtype), [None] * x.rank)


def _make_zeros(g: Graph, x: Value, units: int) -> Value:
    shape = g.add("Concat", g.add("Shape", x, rank=1, end=1), [units], axis=0)
    return g.add("ConstantOfShape", shape, rank=2, dtype="float32")


def _scan(
    g: Graph, layer: Any, x: Value, given: list[Value], restores_order: bool = False
) -> list[Value]:
    """Returns the output and the final states. `x.mask` says which steps count."""
    cell = layer.cell
    if get_class_name(cell) not in _CELLS:
        raise Unsupported(f"has the cell {get_class_name(cell)}, which is not supported")
    if getattr(layer, "time_major", False):
        raise Unsupported("has time_major=True, which is not supported")
    letters, step = _CELLS[get_class_name(cell)]
    variables = flatten(layer.states) if layer.stateful else []
    if variables and (given or any(state.variable is variables[0] for state in g.states)):
        raise Unsupported("is stateful, and so must be called once and without initial_state")
    starts = [g.cast(state) for state in given]
    if variables:
        starts = [Value(f"{layer.name}_{letter}", 2) for letter in letters]
    # A masked step repeats the last output, which before any step is zero and not h.
    carries_output = x.mask is not None and (bool(starts) or layer.zero_output_for_mask)
    starts = starts or [_make_zeros(g, x, cell.units) for _ in letters]
    starts += [_make_zeros(g, x, cell.units)] if carries_output else []

    body = replace(g, nodes=[])
    old, row = [Value(g.make_name(), 2) for _ in starts], Value(g.make_name(), 2)
    inputs = [*old, row]
    new = step(body, cell, row, *old[: len(letters)])
    if x.mask:
        counts = Value(g.make_name(), 1, "bool")
        inputs.append(counts)
        others: list[Value | float] = [*old]
        if carries_output:
            new.append(new[0])
            others[-1] = 0 if layer.zero_output_for_mask else old[-1]
        new = [body.where(counts, a, b) for a, b in zip(new, others, strict=True)]
    output = -1 if carries_output else 0
    stacked = [body.add("Identity", new[output])] if layer.return_sequences else []

    sequences = [x, x.mask] if x.mask else [x]
    attributes: dict[str, Any] = {
        "body": helper.make_graph(
            body.nodes, layer.name, [*map(_declare, inputs)], [*map(_declare, new + stacked)]
        ),
        "num_scan_inputs": len(sequences),
        "scan_input_axes": [1] * len(sequences),
        "scan_input_directions": [int(layer.go_backwards)] * len(sequences),
    }
    if stacked:
        attributes |= {"scan_output_axes": [1], "scan_output_directions": [int(restores_order)]}
    names = g.add_node("Scan", starts + sequences, len(new + stacked), **attributes)
    ends = [Value(name, 2) for name in names[: len(new)]]
    for variable, start, end in zip(variables, starts, ends, strict=False):
        g.states.append(State(variable, start.name, end))
    return [Value(names[-1], 3) if stacked else ends[output], *ends[: len(letters)]]


def _run_both_ways(g: Graph, layer: Any, x: Value, given: list[Value]) -> list[Value]:
    half = len(given) // 2
    a, *states = _scan(g, layer.forward_layer, x, given[:half])
    b, *other_states = _scan(g, layer.backward_layer, x, given[half:], restores_order=True)
    if layer.merge_mode is None:
        return [a, b, *states, *other_states]
    kind = {"concat": "Concat", "sum": "Add", "ave": "Mean", "mul": "Mul"}[layer.merge_mode]
    y = g.add(kind, a, b, axis=-1) if kind == "Concat" else g.add(kind, a, b)
    return [y, *states, *other_states]


RECURRENT_LAYERS = ("Bidirectional", "GRU", "LSTM", "RNN", "SimpleRNN")


def recur(g: Graph, layer: Any, inputs: Any, initial_state: Any, mask: Any) -> list[Value]:
    # Keras 2 moves the initial state into the list of inputs.
    x, *given = flatten(inputs) + ([] if initial_state is None else flatten(initial_state))
    passed_on = flatten(mask)[0] or x.mask
    # Keras 3 finds no mask by itself for a layer that is given several tensors.
    used = flatten(mask)[0] if given and not g.is_keras_2 else passed_on
    run = _run_both_ways if hasattr(layer, "forward_layer") else _scan
    results = run(g, layer, replace(g.cast(x), mask=used), given)
    count = 2 if getattr(layer, "merge_mode", "") is None else 1
    # Versions of Keras differ in whether the next layer gets the mask.
    passed_on = passed_on if layer.supports_masking else None
    outputs = [replace(y, mask=passed_on if y.rank == 3 else None) for y in results[:count]]
    return outputs + (results[count:] if layer.return_state else [])
