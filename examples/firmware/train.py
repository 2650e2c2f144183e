"""Train vibration.onnx on made-up signals of a motor. Needs numpy and onnx.

It also writes recording.npz, which training never sees, and the true labels.npy of its frames.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[np.float64]
Labels = NDArray[np.int64]

SAMPLES, UNITS, CONDITIONS = 8, 32, 4
FRAMES, BATCH, ROUNDS = 40, 32, 800
WORN_BEARING = 3


def make_batch(random: np.random.Generator) -> tuple[Array, Labels]:
    """Return frames [time, batch, 24] whose condition changes halfway, and each one's label."""
    labels = random.integers(CONDITIONS, size=(2, BATCH)).repeat(FRAMES // 2, axis=0)
    condition = labels.repeat(SAMPLES, axis=0)
    tick = np.arange(FRAMES * SAMPLES)[:, None] + random.integers(1000, size=BATCH)
    angle = tick * random.uniform(0.2, 0.4, BATCH)
    swing = np.array([0, 0.3, 0.7, 0.3])[condition]
    ringing = (condition == WORN_BEARING) * (-0.6) ** (tick % random.integers(20, 40, BATCH))
    axes = np.stack([swing * np.cos(angle), swing * np.sin(angle), ringing], axis=1)
    axes += random.uniform(-0.2, 0.2, axes.shape)
    return axes.reshape(FRAMES, 3 * SAMPLES, BATCH).transpose(0, 2, 1), labels


def find_gradients(weights: dict[str, Array], x: Array, labels: Labels) -> dict[str, Array]:
    """Back-propagate the cross-entropy through a GRU that resets after its product."""
    gradients = {name: np.zeros_like(value) for name, value in weights.items()}
    h, steps = np.zeros((BATCH, UNITS)), []
    for frame in x:
        given, recalled = frame @ weights["W"].T + weights["B"], h @ weights["R"].T
        z, r = np.split(1 / (1 + np.exp(-(given + recalled)[:, : 2 * UNITS])), 2, axis=1)
        recalled = recalled[:, 2 * UNITS :]
        new = np.tanh(given[:, 2 * UNITS :] + r * recalled)
        old, h = h, z * h + (1 - z) * new
        steps.append((old, z, r, recalled, new, h))

    dh = np.zeros_like(h)
    for time in reversed(range(FRAMES)):
        old, z, r, recalled, new, h = steps[time]
        odds = np.exp(h @ weights["V"] + weights["C"])
        miss = odds / odds.sum(axis=1, keepdims=True) - np.eye(CONDITIONS)[labels[time]]
        gradients["V"] += h.T @ miss
        gradients["C"] += miss.sum(axis=0)
        dh += miss @ weights["V"].T
        dnew = dh * (1 - z) * (1 - new**2)
        gates = [dh * (old - new) * z * (1 - z), dnew * recalled * r * (1 - r)]
        dgiven, drecalled = np.hstack([*gates, dnew]), np.hstack([*gates, dnew * r])
        gradients["W"] += dgiven.T @ x[time]
        gradients["B"] += dgiven.sum(axis=0)
        gradients["R"] += drecalled.T @ old
        dh = dh * z + drecalled @ weights["R"]
    return gradients


def train() -> dict[str, Array]:
    """Run RMSprop, with a rate that falls to zero."""
    random = np.random.default_rng(0)
    shapes = {
        "W": (3 * UNITS, 3 * SAMPLES),
        "R": (3 * UNITS, UNITS),
        "B": (3 * UNITS,),
        "V": (UNITS, CONDITIONS),
        "C": (CONDITIONS,),
    }
    weights = {name: random.uniform(-0.18, 0.18, shape) for name, shape in shapes.items()}
    squares = {name: np.ones(shape) for name, shape in shapes.items()}
    for done in range(ROUNDS):
        for name, gradient in find_gradients(weights, *make_batch(random)).items():
            squares[name] = 0.9 * squares[name] + 0.1 * gradient**2
            weights[name] -= 0.01 * (1 - done / ROUNDS) * gradient / np.sqrt(squares[name] + 1e-8)
    return weights


def export(weights: dict[str, Array]) -> onnx.ModelProto:
    weights["B"] = np.concatenate([weights["B"], np.zeros(3 * UNITS)])
    for name in "WRB":
        weights[name] = weights[name][None]
    gru = ["samples", "W", "R", "B"]
    nodes = [
        helper.make_node("GRU", gru, ["h"], "memory", hidden_size=UNITS, linear_before_reset=1),
        helper.make_node("MatMul", ["h", "V"], ["product"], "head"),
        helper.make_node("Add", ["product", "C"], ["scores"]),
        helper.make_node("Softmax", ["scores"], ["chances"]),
    ]
    float32 = onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        nodes,
        "vibration",
        [helper.make_tensor_value_info("samples", float32, ["time", 1, 3 * SAMPLES])],
        [helper.make_tensor_value_info("chances", float32, ["time", 1, 1, CONDITIONS])],
        [numpy_helper.from_array(value.astype("f"), name) for name, value in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def save_recording(folder: Path) -> None:
    """Join ten sequences into one of 400 frames."""
    frames, labels = (part.swapaxes(0, 1)[:10] for part in make_batch(np.random.default_rng(1)))
    np.savez(
        folder / "recording.npz", samples=frames.reshape(-1, 1, 3 * SAMPLES).astype(np.float32)
    )
    np.save(folder / "labels.npy", labels.ravel())


if __name__ == "__main__":
    onnx.save(export(train()), Path(__file__).with_name("vibration.onnx"))
    save_recording(Path(__file__).parent)
