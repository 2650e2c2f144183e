"""Keras's attention layers, over sequences of [batch, time, features]."""

import inspect
from dataclasses import replace
from typing import Any

from rnnc._keras_graph import Graph, Unsupported, Value, flatten, to_numpy
from rnnc._keras_layers import get_class_name

ATTENTION_LAYERS = ("AdditiveAttention", "Attention", "MultiHeadAttention")

# What Keras puts in the place of a score that does not count.
_IGNORED = -1e9


def _swap(g: Graph, x: Value, axis: int) -> Value:
    """Exchanges an axis with the next."""
    order = [*range(axis), axis + 1, axis, *range(axis + 2, x.rank)]
    return g.add("Transpose", x, perm=order)


def _count_steps(g: Graph, scores: Value, axis: int) -> Value:
    length = g.add("Gather", g.add("Shape", scores, rank=1), g.constant(axis, "int64"), rank=0)
    return g.add("Range", g.constant(0, "int64"), length, g.constant(1, "int64"), rank=1)


def _weigh(g: Graph, scores: Value, counts: Value | None, is_causal: bool) -> Value:
    """The softmax of scores[..., query, key], over the keys that count."""
    if is_causal:
        queries = g.unsqueeze(_count_steps(g, scores, -2), -1)
        past = g.add("GreaterOrEqual", queries, _count_steps(g, scores, -1), dtype="bool")
        counts = g.add("And", counts, past) if counts else past
    if not counts:
        return g.add("Softmax", scores)
    weights = g.add("Softmax", g.add("Where", counts, scores, _IGNORED, dtype="float32"))
    # For a query without any key, Keras 2 gives all keys one weight, and Keras 3 none.
    return weights if g.is_keras_2 else g.add("Where", counts, weights, 0, dtype="float32")


def _score(g: Graph, layer: Any, query: Value, key: Value) -> Value:
    scale = g.weight(layer.scale if layer.use_scale else 1)
    is_additive = get_class_name(layer) == "AdditiveAttention"
    if not is_additive and layer.score_mode == "dot":
        return g.add("Mul", g.add("MatMul", query, _swap(g, key, 1)), scale)
    sums = g.add("Add", g.unsqueeze(query, 2), g.unsqueeze(key, 1))
    if is_additive:
        return g.reduce("ReduceSum", g.add("Mul", g.add("Tanh", sums), scale), [-1])
    total = g.reduce("ReduceSum", g.add("Tanh", g.add("Mul", sums, scale)), [-1])
    return g.add("Mul", total, g.weight(layer.concat_score_weight))


def _attend_once(g: Graph, layer: Any, xs: list[Value], is_causal: bool) -> list[Value]:
    query, value, key = xs
    counts = g.unsqueeze(value.mask, 1) if value.mask else None
    weights = _weigh(g, _score(g, layer, query, key), counts, is_causal)
    y = g.add("MatMul", weights, value)
    return [replace(g.where(query.mask, y, 0), mask=query.mask) if query.mask else y, weights]


def _project(g: Graph, dense: Any, x: Value, inputs: int) -> Value:
    """An EinsumDense, with its axes flattened to `inputs` numbers in and one axis out."""
    y = g.add("MatMul", x, g.weight(to_numpy(dense.kernel).reshape(inputs, -1)))
    return y if dense.bias is None else g.add("Add", y, g.weight(to_numpy(dense.bias).ravel()))


def _attend_in_heads(g: Graph, layer: Any, xs: list[Value], is_causal: bool) -> list[Value]:
    config = layer.get_config()
    for option in ("use_gate", "sliding_window"):
        if config.get(option):
            raise Unsupported(f"has {option}, which is not supported")
    if any(x.mask for x in xs):
        raise Unsupported("has masked inputs, which is not supported")
    if list(layer._attention_axes) != [1]:
        raise Unsupported("attends along another axis than time, which is not supported")

    def split(dense: Any, x: Value) -> Value:
        inputs, heads, width = dense.kernel.shape
        y = g.add("Reshape", _project(g, dense, x, inputs), [0, 0, heads, width], rank=4)
        return _swap(g, y, 1)

    query, value, key = map(split, [layer._query_dense, layer._value_dense, layer._key_dense], xs)
    scores = g.add("MatMul", g.add("Mul", query, config["key_dim"] ** -0.5), _swap(g, key, 2))
    weights = _weigh(g, scores, None, is_causal)
    heads, width, *outputs = layer._output_dense.kernel.shape
    mixed = _swap(g, g.add("MatMul", weights, value), 1)
    joined = g.add("Reshape", mixed, [0, 0, heads * width], rank=3)
    y = _project(g, layer._output_dense, joined, heads * width)
    return [g.add("Reshape", y, [0, 0, *outputs], rank=2 + len(outputs)), weights]


def attend(g: Graph, layer: Any, arguments: list[Any], keywords: dict[str, Any]) -> list[Value]:
    given = inspect.signature(layer.call).bind(*arguments, **keywords).arguments
    has_heads = "query" in given
    if has_heads:
        xs = [given["query"], given["value"], given.get("key") or given["value"]]
        masks = [given.get(f"{name}_mask") for name in ("query", "value", "key")]
    else:
        xs = [*given["inputs"], given["inputs"][1]][:3]
        masks = [*flatten(given.get("mask")), None, None]
    if given.get("attention_mask") is not None:
        raise Unsupported("has an attention_mask, which is not supported")
    if not all(isinstance(x, Value) and x.rank == 3 for x in xs):
        raise Unsupported("is supported only for inputs of [batch, time, features]")
    xs = [replace(g.cast(x), mask=mask or x.mask) for x, mask in zip(xs, masks, strict=False)]
    run = _attend_in_heads if has_heads else _attend_once
    results = run(g, layer, xs, bool(given.get("use_causal_mask")))
    return results if given.get("return_attention_scores") else results[:1]
