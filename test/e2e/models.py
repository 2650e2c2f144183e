"""Models for the tests: from text, or one recurrent layer with any attributes."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from harness import Array, Tensors
from onnxtxt import parse_model

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
# On both sides of every vector width and tile size.
AWKWARD_SIZES = [1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 24, 31, 33, 48, 65]
STEPS: list[int | str] = [1, 2, 3, 7, 20, "time", "time"]
BATCHES: list[int | str] = [1, 1, 2, 3, 5, 7, 13, "batch", "batch"]
# The values that each function takes from activation_alpha and activation_beta.
ACTIVATIONS: dict[str, list[float]] = {
    "Sigmoid": [],
    "Softsign": [],
    "Tanh": [],
    "Relu": [],
    "Softplus": [],
    "HardSigmoid": [0.25, 0.4],
    "LeakyRelu": [0.1],
    "Elu": [0.7],
    "ScaledTanh": [0.9, 1.2],
    "Affine": [0.5, 0.1],
}


def noise(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


def weights(*shape: int, seed: int = 0) -> Array:
    """Return weights small enough that a recurrence does not amplify rounding errors."""
    return noise(*shape, seed=seed) / np.float32(shape[-1] ** 0.5)


def prune(matrix: Array, block: tuple[int, int], kept: float, rng: np.random.Generator) -> Array:
    """Keep about that share of the blocks of the last two axes. Like a mask, it leaves -0s."""
    *others, rows, columns = matrix.shape
    mask = rng.random((*others, -(-rows // block[0]), -(-columns // block[1]))) < kept
    return matrix * mask.repeat(block[0], -2).repeat(block[1], -1)[..., :rows, :columns]


def from_text(path: Path, text: str, **initializers: Array) -> Path:
    model = parse_model(text)
    model.graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in initializers.items())
    onnx.save(model, path)
    return path


def name_nodes(path: Path, **names: str) -> Path:
    """Name the node of each output."""
    model = onnx.load(path)
    for node in model.graph.node:
        node.name = names.get(node.output[0], "")
    onnx.save(model, path)
    return path


@dataclass
class Layer:
    """A model that is one LSTM, GRU or RNN node."""

    kind: str = "LSTM"
    steps: int | str = "time"
    batch: int | str = 1
    width: int = 5
    hidden: int = 9
    optional: set[str] = field(default_factory=lambda: {"B", "h0", "c0"})
    outputs: set[str] = field(default_factory=lambda: {"y", "hn", "cn"})
    attributes: dict[str, Any] = field(default_factory=dict)
    seed: int = 0

    @property
    def directions(self) -> int:
        return 2 if self.attributes.get("direction") == "bidirectional" else 1

    def get_edges(self) -> tuple[list[str], list[str]]:
        inputs = ["B", "lengths", "h0", "c0", "P"][: 5 if self.kind == "LSTM" else 3]
        outputs = ["y", "hn", "cn"][: 3 if self.kind == "LSTM" else 2]
        return (
            ["x", "W", "R", *(name if name in self.optional else "" for name in inputs)],
            [name if name in self.outputs else "" for name in outputs],
        )

    def get_shapes(self, steps: Any, batch: Any) -> dict[str, list[Any]]:
        x, state = [steps, batch, self.width], [self.directions, batch, self.hidden]
        if self.attributes.get("layout"):
            x, state = [batch, steps, self.width], [batch, self.directions, self.hidden]
        shapes = {"x": x, "lengths": [batch], "h0": state, "c0": state}
        return {name: shape for name, shape in shapes.items() if name in self.get_edges()[0]}

    def save(self, path: Path) -> Path:
        rows, (inputs, outputs) = GATES[self.kind] * self.hidden, self.get_edges()
        constants = {
            "W": weights(self.directions, rows, self.width, seed=self.seed),
            "R": weights(self.directions, rows, self.hidden, seed=self.seed + 1),
            "B": noise(self.directions, 2 * rows, seed=self.seed) / 2,
            "P": noise(self.directions, 3 * self.hidden, seed=self.seed) / 2,
        }
        node = helper.make_node(
            self.kind, inputs, outputs, "layer", hidden_size=self.hidden, **self.attributes
        )
        types = {"lengths": TensorProto.INT32}
        graph = helper.make_graph(
            [node],
            "layer",
            [
                helper.make_tensor_value_info(name, types.get(name, TensorProto.FLOAT), shape)
                for name, shape in self.get_shapes(self.steps, self.batch).items()
            ],
            [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in outputs if n],
            [numpy_helper.from_array(v, name) for name, v in constants.items() if name in inputs],
        )
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), path)
        return path

    def make_inputs(self, steps: int = 6, batch: int = 3) -> Tensors:
        """Return random inputs. The arguments count only for axes that are not fixed."""
        steps = self.steps if isinstance(self.steps, int) else steps
        batch = self.batch if isinstance(self.batch, int) else batch
        shapes = self.get_shapes(steps, batch)
        inputs = {name: noise(*shape, seed=i) for i, (name, shape) in enumerate(shapes.items())}
        if "lengths" in inputs:
            rng = np.random.default_rng(self.seed)
            inputs["lengths"] = rng.integers(0, steps + 1, batch, np.int32)
        return inputs


def draw_activations(
    pick: Callable[[list[str]], str], kind: str, directions: int
) -> dict[str, Any]:
    gates, others = ["Sigmoid", "HardSigmoid", "Softsign"], list(ACTIVATIONS)
    choices = {
        "LSTM": [gates, others, others],
        "GRU": [gates[:2], others],
        # ONNX Runtime's RNN does not read alpha and beta as queues.
        "RNN": [[name for name in others if not ACTIVATIONS[name]]],
    }[kind]
    names = [pick(choice) for choice in choices * directions]
    attributes = {
        "activations": names,
        "activation_alpha": [value for name in names for value in ACTIVATIONS[name][:1]],
        "activation_beta": [value for name in names for value in ACTIVATIONS[name][1:]],
    }
    return {key: value for key, value in attributes.items() if value}


def draw_layer(seed: int) -> Layer:
    """Return a layer in which everything is decided by the seed."""
    rng = random.Random(seed)
    layer = Layer(
        kind=rng.choice(["LSTM", "LSTM", "GRU", "GRU", "RNN"]),
        steps=rng.choice(STEPS),
        batch=rng.choice(BATCHES),
        width=rng.choice(AWKWARD_SIZES),
        hidden=rng.choice(AWKWARD_SIZES),
        optional={name for name in ("B", "h0", "c0") if rng.random() < 0.8}
        | {name for name in ("lengths", "P") if rng.random() < 0.35},
        outputs={rng.choice(["y", "hn"]), *rng.sample(["y", "hn", "cn"], rng.randint(0, 3))},
        attributes={"direction": rng.choice(["forward", "forward", "reverse", "bidirectional"])},
        seed=seed,
    )
    if rng.random() < 0.2:
        layer.attributes["layout"] = 1
    if rng.random() < 0.2:
        layer.attributes["clip"] = 0.75
    if rng.random() < 0.3:
        layer.attributes |= draw_activations(rng.choice, layer.kind, layer.directions)
    if layer.kind == "LSTM":
        layer.attributes["input_forget"] = int(rng.random() < 0.2)
    if layer.kind == "GRU":
        layer.attributes["linear_before_reset"] = rng.randint(0, 1)
    return layer


def save_tagger(path: Path) -> Path:
    """Write a model that can fail in every way: a table, lengths, a free axis and state."""
    text = """
    tagger (int64[time, 2] tokens, int32[2] lengths, float[1, 2, 9] h)
        => (float[time, 1, 2, 3] scores, float[1, 2, 9] hn) {
      words = Gather(table, tokens)
      y, hn = GRU<hidden_size = 9, linear_before_reset = 1>(words, W, R, "", lengths, h)
      scores = MatMul(y, V)
    }"""
    return from_text(
        path, text, table=noise(11, 5), W=weights(1, 27, 5), R=weights(1, 27, 9), V=weights(9, 3)
    )


def make_tagger_inputs(steps: int = 4) -> Tensors:
    return {
        "tokens": np.arange(steps * 2).reshape(steps, 2) * 7 % 11,
        "lengths": np.array([steps, (steps + 1) // 2], np.int32),
        "h": noise(1, 2, 9),
    }
