"""Random files of the audio formats, each with a float64 function that says what it computes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Json = dict[str, Any]
# The file, the number of its inputs, and the function from x[time, inputs] to y[time, outputs].
Drawn = tuple[Json, int, Callable[[Array], Array]]


def sigmoid(x: Array) -> Array:
    return np.tanh(x / 2) / 2 + 0.5


def fast_tanh(x: Array) -> Array:
    size = abs(x)
    odd = x * (2.4555075 * (1 + size) + (0.89322985 + 0.82122667 * size) * x**2)
    return np.asarray(odd / (2.4450663 + (2.4450663 + x**2) * abs(x + 0.81464273 * x * size)))


NAM_ACTIVATIONS: list[tuple[Any, Callable[[Array], Array]]] = [
    ("Tanh", np.tanh),
    ({"type": "Tanh"}, np.tanh),
    ("Fasttanh", fast_tanh),
    ("Hardtanh", lambda x: x.clip(-1, 1)),
    ("ReLU", lambda x: x.clip(0)),
    ("LeakyReLU", lambda x: np.maximum(x, x / 100)),
    ({"type": "LeakyReLU", "negative_slope": 0.25}, lambda x: np.maximum(x, x / 4)),
    ({"type": "PReLU", "negative_slopes": [0.5]}, lambda x: np.maximum(x, x / 2)),
    ("Sigmoid", sigmoid),
    ("SiLU", lambda x: x * sigmoid(x)),
    ("Hardswish", lambda x: x * (x + 3).clip(0, 6) / 6),
    ("Softsign", lambda x: x / (1 + abs(x))),
    (
        {"type": "LeakyHardtanh", "min_val": 0, "max_slope": 0.5},
        lambda x: np.select([x < 0, x > 1], [x / 100, (x + 1) / 2], x),
    ),
]
KERAS_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "": lambda x: x,
    "tanh": np.tanh,
    "relu": lambda x: x.clip(0),
    "sigmoid": sigmoid,
    "softmax": lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
}


def convolve(x: Array, kernel: Array, dilation: int = 1) -> Array:
    """The kernel is [outputs, inputs, taps], with the tap of the present last."""
    y = np.zeros((len(x), len(kernel)))
    for back, tap in enumerate(kernel.T[::-1]):
        y += np.pad(x, [(back * dilation, 0), (0, 0)])[: len(x)] @ tap
    return y


def run_lstm(sums: Array, r: Array, h: Array | float = 0, c: Array | float = 0) -> Array:
    """Takes W x + b for each step. The gates are in the order i, f, g, o."""
    rows = [h + np.zeros(r.shape[1])]
    for row in sums:
        i, f, g, o = np.split(row + r @ rows[-1], 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        rows.append(sigmoid(o) * np.tanh(c))
    return np.array(rows[1:])


def run_gru(sums: Array, r: Array, bias: Array, gates: str) -> Array:
    rows = [np.zeros(r.shape[1])]
    for row in sums:
        wx, rh = (dict(zip(gates, np.split(a, 3), strict=True)) for a in (row, r @ rows[-1] + bias))
        keep, reset = (sigmoid(wx[gate] + rh[gate]) for gate in "zr")
        rows.append(keep * rows[-1] + (1 - keep) * np.tanh(wx["n"] + reset * rh["n"]))
    return np.array(rows[1:])


class Dice:
    """Two dice with one `seed` give one architecture, with other weights for each `training`."""

    def __init__(self, seed: int, training: int = 0) -> None:
        self._structure = np.random.default_rng(seed)
        self._values = np.random.default_rng([seed, training, 1])
        self.drawn: list[float] = []

    def pick(self, *choices: Any) -> Any:
        return choices[self._structure.integers(len(choices))]

    def weights(self, *shape: int) -> Array:
        values = self._values.uniform(-0.6, 0.6, shape).astype(np.float32).astype(float)
        self.drawn += values.ravel().tolist()
        return values


def _make_nam(dice: Dice, architecture: str, config: Json) -> Json:
    return {
        "version": "0.5.4",
        "metadata": {"name": "Déjà vu [1", "loudness": -18.5},
        "architecture": architecture,
        "config": config,
        "weights": dice.drawn,
        "sample_rate": 48000.0,
    }


def draw_nam_lstm(dice: Dice) -> Drawn:
    inputs, units, count = dice.pick(1, 1, 3), dice.pick(1, 3, 8), dice.pick(1, 2)
    layers = [
        [dice.weights(*shape) for shape in [(4 * units, n + units), (4 * units,), (2, units)]]
        for n in [inputs, units][:count]
    ]
    head, offset = dice.weights(units, 1), dice.weights(1)

    def run(x: Array) -> Array:
        for both, bias, state in layers:
            x = run_lstm(x @ both[:, :-units].T + bias, both[:, -units:], *state)
        return np.asarray(x @ head + offset)

    config = {"input_size": inputs, "hidden_size": units, "num_layers": count}
    return _make_nam(dice, "LSTM", config), inputs, run


def _draw_array(
    dice: Dice, inputs: int, conditions: int, width: int, outputs: int
) -> tuple[Json, Callable[..., tuple[Array, Array]]]:
    """Spelled as in version 0.5, or as in 0.7, which has an entry for each layer."""
    is_new, has_bias = dice.pick(False, True), dice.pick(False, True)
    dilations = dice.pick([1], [1, 2, 4], [3, 64], [300, 1])
    channels, head_taps = (dice.pick(width, 4), dice.pick(1, 3)) if is_new else (width, 1)
    modes = ("none", "gated", "blended")[: 2 + is_new]
    options = [(dice.pick(1, 2, 3), dice.pick(*NAM_ACTIVATIONS), dice.pick(*modes)) for _ in "abc"]
    options = options[: len(dilations)] if is_new else options[:1] * len(dilations)

    entry = dice.weights(channels, inputs)
    layers = []
    for taps, _, mode in options:
        rows = width * (1 + (mode != "none"))
        shapes = [(rows, channels, taps), (rows,), (rows, conditions), (channels, width)]
        layers.append([dice.weights(*shape) for shape in [*shapes, (channels,)]])
    end, end_bias = dice.weights(outputs, width, head_taps), dice.weights(outputs * has_bias)

    def run(x: Array, condition: Array, head: Array) -> tuple[Array, Array]:
        x = x @ entry.T
        for dilation, (_, (_, activate), mode), layer in zip(
            dilations, options, layers, strict=True
        ):
            kernel, bias, mixer, matrix, offset = layer
            sums = convolve(x, kernel, dilation) + bias + condition @ mixer.T
            z = activate(sums[:, :width])
            if mode != "none":
                gate = sigmoid(sums[:, width:])
                z = gate * z + (1 - gate) * sums[:, :width] * (mode == "blended")
            x, head = x + z @ matrix.T + offset, head + z
        return x, convolve(head, end, head_taps) + (end_bias if has_bias else 0)

    config: Json = {"input_size": inputs, "condition_size": conditions, "channels": channels}
    config["dilations"] = dilations
    if is_new:
        config |= {
            "bottleneck": width,
            "kernel_sizes": [taps for taps, _, _ in options],
            "activation": [activation[0] for _, activation, _ in options],
            "gating_mode": [mode for _, _, mode in options],
            "secondary_activation": [None if x[2] == "none" else "Sigmoid" for x in options],
            "head": {"out_channels": outputs, "kernel_size": head_taps, "bias": has_bias},
            "layer1x1": {"active": True, "groups": 1},
            "head1x1": {"active": False, "out_channels": 1, "groups": 1},
            "conv_pre_film": {"active": False, "shift": True},
            "groups_input": 1,
            "slimmable": None,
        }
        if head_taps > 1:
            config["head"]["head_dilation"] = head_taps
    else:
        taps, (activation, _), mode = options[0]
        config |= {"kernel_size": taps, "activation": activation, "gated": mode == "gated"}
        config |= {"head_size": outputs, "head_bias": has_bias}
    return config, run


def draw_wavenet(dice: Dice) -> Drawn:
    inputs = dice.pick(1, 1, 2)
    widths = [dice.pick(1, 3, 8) for _ in range(dice.pick(1, 2, 2, 3))]
    arrays: list[tuple[Json, Callable[..., tuple[Array, Array]]]] = []
    for width, outputs in zip(widths, [*widths[1:], 1], strict=True):
        before = arrays[-1][0]["channels"] if arrays else inputs
        arrays.append(_draw_array(dice, before, inputs, width, outputs))
    (scale,) = dice.weights(1)

    def run(condition: Array) -> Array:
        x, head = condition, np.zeros(1)
        for _, run_array in arrays:
            x, head = run_array(x, condition, head)
        return np.asarray(scale * head)

    config = {"layers": [array for array, _ in arrays], "head": None, "head_scale": scale}
    return _make_nam(dice, "WaveNet", config), inputs, run


def _draw_keras_layer(
    dice: Dice, kind: str, inputs: int, units: int
) -> tuple[Json, Callable[[Array], Array]]:
    activation = dice.pick(*KERAS_ACTIVATIONS)
    taps, dilation = dice.pick(1, 2, 3), dice.pick(1, 2, 70)
    groups = dice.pick(1, int(np.gcd(inputs, units)))
    all_shapes: dict[str, list[tuple[int, ...]]] = {
        "dense": [(inputs, units), (units,)],
        "conv1d": [(taps, inputs // groups, units), (units,)],
        "lstm": [(inputs, 4 * units), (units, 4 * units), (4 * units,)],
        "gru": [(inputs, 3 * units), (units, 3 * units), (2, 3 * units)],
        "batchnorm": [(inputs,)] * dice.pick(2, 4),
        "prelu": [(1, inputs)],
        "activation": [],
    }
    w = [dice.weights(*shape) for shape in all_shapes[kind]]
    layer: Json = {"type": kind, "activation": activation}
    if kind in ("lstm", "gru", "batchnorm", "prelu"):
        layer["activation"], activation = "tanh" * (kind in ("lstm", "gru")), ""
    if kind == "conv1d":
        layer |= {"kernel_size": [taps], "dilation": [dilation], "groups": groups}
    if kind == "batchnorm":
        layer["epsilon"], w[-1] = 0.25, abs(w[-1])

    def run(x: Array) -> Array:
        if kind == "dense":
            x = x @ w[0] + w[1]
        elif kind == "conv1d":
            pairs = zip(np.split(x, groups, 1), np.split(w[0].T, groups), strict=True)
            x = np.hstack([convolve(part, kernel, dilation) for part, kernel in pairs]) + w[1]
        elif kind == "lstm":
            x = run_lstm(x @ w[0] + w[2], w[1].T)
        elif kind == "gru":
            x = run_gru(x @ w[0] + w[2][0], w[1].T, w[2][1], "zrn")
        elif kind == "batchnorm":
            x = (x - w[-2]) / np.sqrt(w[-1] + 0.25)
            x = x * w[0] + w[1] if len(w) == 4 else x
        elif kind == "prelu":
            x = np.where(x > 0, x, x * w[0])
        return KERAS_ACTIVATIONS[activation](x)

    width = inputs if kind in ("batchnorm", "prelu", "activation") else units
    return layer | {"shape": [None, None, width], "weights": [x.tolist() for x in w]}, run


def _draw_keras_stack(dice: Dice, inputs: int, sizes: list[tuple[str, int]]) -> Drawn:
    layers: list[Json] = []
    functions = []
    for kind, units in sizes:
        width = layers[-1]["shape"][-1] if layers else inputs
        layer, function = _draw_keras_layer(dice, kind, width, units)
        layers.append(layer)
        functions.append(function)

    def run(x: Array) -> Array:
        for function in functions:
            x = function(x)
        return x

    return {"in_shape": [None, None, inputs], "layers": layers}, inputs, run


def draw_rtneural(dice: Dice) -> Drawn:
    kinds = ("dense", "conv1d", "conv1d", "lstm", "gru", "batchnorm", "prelu", "activation")
    sizes = [(dice.pick(*kinds), dice.pick(2, 4, 6)) for _ in range(dice.pick(1, 3, 5))]
    return _draw_keras_stack(dice, dice.pick(1, 2, 4), sizes)


def draw_aidax(dice: Dice) -> Drawn:
    sizes = [(dice.pick("lstm", "gru"), dice.pick(4, 8)), ("dense", 1)]
    file, inputs, run_layers = _draw_keras_stack(dice, dice.pick(1, 2, 3), sizes)
    # These keys are optional, and trainings of one architecture differ in them.
    skip, before, after = dice.weights(3).clip(0)
    extras = {"in_skip": int(skip > 0), "in_gain": 20 * before, "out_gain": -20 * after}
    file |= {key: value for key, value in extras.items() if value}

    def run(x: Array) -> Array:
        x = x * [10**before, 1, 1][:inputs]
        return np.asarray((run_layers(x) + x[:, :1] * (skip > 0)) / 10**after)

    return file | {"metadata": {"samplerate": "48000"}}, inputs, run


def draw_guitarml(dice: Dice) -> Drawn:
    cell, inputs, units = dice.pick("LSTM", "GRU"), dice.pick(1, 3), dice.pick(2, 5)
    count, skip, rows = dice.pick(1, 2), dice.pick(0, 1), len(cell) * units
    state = {"lin.weight": dice.weights(1, units), "lin.bias": dice.weights(1)}
    for index, width in enumerate([inputs, units][:count]):
        state[f"rec.weight_ih_l{index}"] = dice.weights(rows, width)
        state[f"rec.weight_hh_l{index}"] = dice.weights(rows, units)
        state |= {f"rec.bias_{side}_l{index}": dice.weights(rows) for side in ("ih", "hh")}

    def run(x: Array) -> Array:
        y = x
        for index in range(count):
            parts = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            w, r, wb, rb = (state[f"rec.{part}_l{index}"] for part in parts)
            sums = y @ w.T + wb
            y = run_lstm(sums + rb, r) if cell == "LSTM" else run_gru(sums, r, rb, "rzn")
        return np.asarray(y @ state["lin.weight"].T + state["lin.bias"] + skip * x[:, :1])

    config = {"model": "SimpleRNN", "unit_type": cell, "num_layers": count, "skip": skip}
    config |= {"input_size": inputs, "hidden_size": units, "output_size": 1, "bias_fl": True}
    stored = {key: value.tolist() for key, value in state.items()}
    return {"model_data": config, "state_dict": stored}, inputs, run


# By the name of a file of that kind.
KINDS = {
    "lstm.nam": draw_nam_lstm,
    "wavenet.nam": draw_wavenet,
    "rtneural.json": draw_rtneural,
    "amp.aidax": draw_aidax,
    "guitarml.json": draw_guitarml,
}
