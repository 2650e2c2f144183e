"""The models that the benchmark races: layers that it makes, and models from a folder."""

from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic

Tensors = dict[str, NDArray[Any]]

# A folder with the model as it was saved, for a peer that fails once the shapes are fixed.
FREE_SHAPES = "free"


# For int8: a folder with the model as ONNX Runtime quantises it.
QUANTISED = "quantised"
# For pruned weights: one with the same layer, unpruned.
UNPRUNED = "unpruned"


class Form(Enum):
    """What the contenders are given."""

    FLOAT = "float32 for all"
    INT8 = "float32 and --weights int8 for rnnc; ONNX Runtime's own quantised file for itself"
    QUANTISED = "that quantised file for both, and no flag"
    PRUNED = "as INT8, with a third of the blocks of 8 units by 4 inputs kept"


class Workload(Protocol):
    @property
    def form(self) -> Form: ...

    @property
    def group(self) -> str: ...

    @property
    def name(self) -> str: ...

    def write(self, folder: Path) -> Tensors:
        """Write model.onnx with every input's shape fixed, and return the inputs in order."""


# For each gate in oneDNN's order, its place in ONNX's.
GATE_PLACES = {"LSTM": [0, 2, 3, 1], "GRU": [0, 1, 2], "RNN": [0]}


@dataclass(frozen=True)
class Layer:
    """One forward layer with random weights, which starts from a state that is not zero."""

    group: str
    cell: str
    width: int
    units: int
    steps: int
    batch: int = 1
    form: Form = Form.FLOAT

    @property
    def name(self) -> str:
        steps = "one step" if self.steps == 1 else f"{self.steps} steps"
        batch = f", batch {self.batch}" if self.batch > 1 else ""
        return f"{self.cell} {self.width}→{self.units}, {steps}{batch}"

    def write(self, folder: Path) -> Tensors:
        random, places = np.random.default_rng(1), GATE_PLACES[self.cell]

        def draw(*shape: int, scale: float = 1) -> NDArray[np.float32]:
            return (random.random(shape, np.float32) * 2 - 1) * np.float32(scale)

        w, r = (draw(len(places), self.units, n, scale=n**-0.5) for n in (self.width, self.units))
        for matrix in (w, r) if self.form is Form.PRUNED else ():
            blocks = matrix.reshape(-1, 8, matrix.shape[-1] // 4, 4)
            blocks *= random.integers(3, size=(len(blocks), 1, blocks.shape[2], 1)) == 0
        biases = draw(2, len(places), self.units, scale=0.2)
        inputs = {"x": draw(self.steps, self.batch, self.width)}
        outputs = {"y": [self.steps, 1, self.batch, self.units]}
        for state in "hc" if self.cell == "LSTM" else "h":
            inputs[f"first_{state}"] = draw(1, self.batch, self.units)
            outputs[f"last_{state}"] = [1, self.batch, self.units]

        node = helper.make_node(self.cell, ["x", "W", "R", "B", "", *list(inputs)[1:]], [*outputs])
        node.attribute.append(helper.make_attribute("hidden_size", self.units))
        summed = biases.sum(axis=0)[places]
        if self.cell == "GRU":
            # As PyTorch has it. The candidate's two biases then cannot be added up.
            node.attribute.append(helper.make_attribute("linear_before_reset", 1))
            summed = np.concatenate([summed[:2], biases[:, 2]])
        constants = {
            "W": w.reshape(1, -1, self.width),
            "R": r.reshape(1, -1, self.units),
            "B": biases.reshape(1, -1),
        }
        graph = helper.make_graph(
            [node],
            self.cell,
            [declare(name, list(value.shape)) for name, value in inputs.items()],
            [declare(name, shape) for name, shape in outputs.items()],
            [numpy_helper.from_array(value, name) for name, value in constants.items()],
        )
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])
        onnx.save(model, folder / "model.onnx")
        if self.form is not Form.FLOAT:
            (folder / QUANTISED).mkdir()
            quantize_dynamic(
                folder / "model.onnx", folder / QUANTISED / "model.onnx", per_channel=True
            )
        if self.form is Form.PRUNED:
            (folder / UNPRUNED).mkdir()
            replace(self, form=Form.FLOAT).write(folder / UNPRUNED)

        # What contenders/onednn.c reads.
        (folder / "gates").write_text(str(len(places)))
        for name, value in {"W": w[places], "R": r[places], "B": summed}.items():
            value.tofile(folder / name)
        return inputs


def declare(name: str, shape: list[int], element: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element, shape)


def is_setting(value: NDArray[Any]) -> bool:
    """Such an input, as a sample rate, is given to rnnc with --const. These come last."""
    return value.ndim == 0 and value.dtype.kind in "ib"


@dataclass(frozen=True)
class SavedModel:
    """A folder with model.onnx and test_data_set_N/input_N.pb, as in ONNX's own tests."""

    path: Path
    group: str = "whole models"
    form: Form = Form.FLOAT

    @property
    def name(self) -> str:
        return self.path.name

    def write(self, folder: Path) -> Tensors:
        model = onnx.load(self.path / "model.onnx")
        graph, data = model.graph, max(self.path.glob("test_data_set_*"))
        weights = {tensor.name for tensor in graph.initializer}
        names = [port.name for port in graph.input if port.name not in weights]
        inputs: Tensors = {}
        for index in range(len(names)):
            tensor = onnx.load_tensor(data / f"input_{index}.pb")
            inputs[tensor.name or names[index]] = numpy_helper.to_array(tensor)

        ports = [port for port in graph.input if port.name in inputs]
        del graph.input[:]
        graph.input.extend(sorted(ports, key=lambda port: is_setting(inputs[port.name])))
        model.ir_version = max(model.ir_version, 4)  # Before that, weights had to be inputs.
        (folder / FREE_SHAPES).mkdir()
        onnx.save(model, folder / FREE_SHAPES / "model.onnx")

        for port in graph.input:
            element = port.type.tensor_type.elem_type
            port.CopyFrom(declare(port.name, list(inputs[port.name].shape), element))
        for port in graph.output:
            port.type.tensor_type.ClearField("shape")
        del graph.value_info[:]
        onnx.save(model, folder / "model.onnx")
        return {port.name: inputs[port.name] for port in graph.input}


LAYERS = [
    Layer("one step", "LSTM", 1, 16, 1),
    Layer("one step", "LSTM", 24, 32, 1),
    Layer("one step", "GRU", 42, 96, 1),
    Layer("one step", "LSTM", 128, 128, 1),
    Layer("small", "LSTM", 1, 12, 480),
    Layer("small", "GRU", 8, 24, 256),
    Layer("small", "RNN", 16, 32, 500),
    Layer("small", "LSTM", 13, 32, 100),
    Layer("medium", "LSTM", 40, 64, 100),
    Layer("medium", "GRU", 80, 128, 100),
    Layer("medium", "LSTM", 128, 192, 100),
    Layer("medium", "GRU", 256, 256, 100),
    Layer("large", "LSTM", 512, 512, 30),
    Layer("large", "GRU", 400, 640, 40),
    Layer("large", "LSTM", 1024, 1024, 20),
    Layer("batched", "LSTM", 256, 256, 100, 4),
    Layer("batched", "LSTM", 64, 64, 50, 16),
    Layer("batched", "GRU", 128, 128, 40, 32),
    Layer("batched", "LSTM", 384, 384, 20, 64),
    Layer("tiny", "LSTM", 1, 8, 480),
    Layer("tiny", "GRU", 1, 12, 480),
    Layer("tiny", "LSTM", 1, 32, 480),
    Layer("int8", "LSTM", 160, 160, 1, form=Form.INT8),
    Layer("int8", "LSTM", 256, 384, 40, form=Form.INT8),
    Layer("int8", "LSTM", 384, 384, 20, 16, Form.INT8),
    Layer("quantised files", "LSTM", 160, 160, 1, form=Form.QUANTISED),
    Layer("quantised files", "LSTM", 256, 384, 40, form=Form.QUANTISED),
    Layer("quantised files", "LSTM", 384, 384, 20, 16, Form.QUANTISED),
    Layer("pruned", "GRU", 192, 192, 1, form=Form.PRUNED),
    Layer("pruned", "GRU", 384, 384, 1, form=Form.PRUNED),
]


def find_models(folder: Path) -> list[SavedModel]:
    """Return the model in the folder, or those in the folders directly inside it."""
    paths = [*folder.glob("model.onnx"), *sorted(folder.glob("*/model.onnx"))]
    return [SavedModel(path.parent) for path in paths if any(path.parent.glob("test_data_set_*"))]
