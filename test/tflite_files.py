"""Writes TFLite files with LiteRT's own schema, and runs them in LiteRT."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Shape = Sequence[int]
NONE, RELU, RELU_N1_TO_1, RELU6, TANH, SIGN_BIT = range(6)
SAME, VALID = range(2)

# The tables of options whose names do not follow from their operators'.
OPTIONS = {
    "AVERAGE_POOL_2D": "Pool2D",
    "BIDIRECTIONAL_SEQUENCE_LSTM": "BidirectionalSequenceLSTM",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "L2_NORMALIZATION": "L2Norm",
    "L2_POOL_2D": "Pool2D",
    "MAX_POOL_2D": "Pool2D",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
} | dict.fromkeys(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_PROD", "REDUCE_ANY"], "Reducer")
OPTION_TABLES = {name.lower(): name for name in vars(schema.BuiltinOptions)}


@dataclass(frozen=True)
class Type:
    """An element type, with one scale or with one for each position along an axis."""

    name: str = "float32"
    scale: float | Array | None = None
    zero: int = 0
    axis: int = 0


FLOAT, INT32, BOOL, RESOURCE = Type(), Type("int32"), Type("bool"), Type("resource")


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: Shape
    type: Type


class Graph:
    def __init__(self, file: "File") -> None:
        self.file, self.index = file, len(file.table.subgraphs)
        self.table = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        file.table.subgraphs.append(self.table)

    def tensor(self, shape: Shape, type: Type = FLOAT, **fields: Any) -> Tensor:
        """An extent of -1 is free."""
        index = len(self.table.tensors)
        table = schema.TensorT(**{"name": f"t{self.index}_{index}"} | fields)
        table.shape, table.shapeSignature = [abs(n) for n in shape], list(shape)
        table.type = getattr(schema.TensorType, type.name.upper())
        if type.scale is not None:
            scales = np.ravel(type.scale).tolist()
            table.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[type.zero] * len(scales), quantizedDimension=type.axis
            )
        self.table.tensors.append(table)
        return Tensor(index, shape, type)

    def input(self, shape: Shape, type: Type = FLOAT, **fields: Any) -> Tensor:
        tensor = self.tensor(shape, type, **fields)
        self.table.inputs.append(tensor.index)
        return tensor

    def variable(self, shape: Shape, type: Type = FLOAT) -> Tensor:
        return self.tensor(shape, type, isVariable=True)

    def constant(self, value: ArrayLike, type: Type | None = None) -> Tensor:
        """Rounds real numbers to the type's scale. By default it is int32 or float32."""
        array = np.asarray(value)
        type = type or (INT32 if array.dtype.kind == "i" else FLOAT)
        if type.scale is not None:
            scale = np.reshape(type.scale, [-1] + [1] * (array.ndim - type.axis - 1))
            array = np.round(array / scale + type.zero).reshape(array.shape)
        data = np.frombuffer(array.astype(type.name).tobytes(), np.uint8)
        self.file.table.buffers.append(schema.BufferT(data=data))
        return self.tensor(array.shape, type, buffer=len(self.file.table.buffers) - 1)

    def bytes(self, value: Array, axis: int | None = None) -> Tensor:
        """Weights as int8, with one scale or with one for each position along the axis."""
        others = tuple(n for n in range(value.ndim) if n != axis)
        return self.constant(value, Type("int8", np.abs(value).max(others) / 127, 0, axis or 0))

    def add(
        self, code: str, inputs: Sequence[Any], outputs: Sequence[Tensor], **options: Any
    ) -> Any:
        """An input is a tensor, a constant's value, or None. Gives the operator's table."""
        number = getattr(schema.BuiltinOperator, code, schema.BuiltinOperator.CUSTOM)
        self.file.table.operatorCodes.append(
            schema.OperatorCodeT(min(number, 127), code, 1 + (code == "BROADCAST_TO"), number)
        )
        given = [t if t is None or isinstance(t, Tensor) else self.constant(t) for t in inputs]
        table = schema.OperatorT(
            len(self.file.table.operatorCodes) - 1,
            [t.index if t else -1 for t in given],
            [t.index for t in outputs],
        )
        stem = OPTIONS.get(code, code.replace("_", "")).lower()
        if name := OPTION_TABLES.get(f"{stem}options"):
            table.builtinOptionsType = getattr(schema.BuiltinOptions, name)
            table.builtinOptions = getattr(schema, f"{name}T")(**options)
        self.table.operators.append(table)
        return table

    def op(
        self,
        code: str,
        *inputs: Any,
        shape: Shape | None = None,
        type: Type | None = None,
        **options: Any,
    ) -> Tensor:
        """By default the only output is like the first input that is a tensor."""
        like = next((t for t in inputs if isinstance(t, Tensor)), Tensor(0, [], FLOAT))
        output = self.tensor(like.shape if shape is None else shape, type or like.type)
        self.add(code, inputs, [output], **options)
        return output

    def give(self, *outputs: Tensor) -> None:
        self.table.outputs += [tensor.index for tensor in outputs]


class File:
    def __init__(self) -> None:
        self.table = schema.ModelT(3, [], [], buffers=[schema.BufferT()])
        self.main = Graph(self)

    def sign(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Lists the names in another order than the graph's, as converters may."""
        sides = [
            [schema.TensorMapT(*pair) for pair in zip(names, tensors, strict=True)][::-1]
            for names, tensors in [
                (inputs, self.main.table.inputs),
                (outputs, self.main.table.outputs),
            ]
        ]
        self.table.signatureDefs = [schema.SignatureDefT(*sides, "serving_default")]

    def keep_output(self, output: int) -> "File":
        """Gives a copy with only the operators, tensors and buffers that an output needs."""
        file = copy.deepcopy(self)
        graph, needed, kept = file.main.table, {output}, list[Any]()
        if len(file.table.subgraphs) > 1:
            return file
        for op in reversed(graph.operators):
            if needed.intersection(op.outputs):
                needed.update(op.inputs, op.outputs)
                kept.insert(0, op)
        order = sorted((needed | set(graph.inputs)) - {-1})
        numbers = {old: new for new, old in enumerate(order)} | {-1: -1}
        graph.tensors = [graph.tensors[old] for old in order]
        graph.operators, graph.outputs = kept, [output]
        for table in [graph, *kept]:
            table.inputs = [numbers[old] for old in table.inputs]
            table.outputs = [numbers[old] for old in table.outputs]
        file.table.operatorCodes = [file.table.operatorCodes[op.opcodeIndex] for op in kept]
        file.table.buffers = [file.table.buffers[tensor.buffer] for tensor in graph.tensors]
        for index, op in enumerate(kept):
            op.opcodeIndex = index
        for index, tensor in enumerate(graph.tensors):
            tensor.buffer = index
        return file

    def to_bytes(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.table.Pack(builder), b"TFL3")
        return bytes(builder.Output())


class LiteRt:
    def __init__(self, file: bytes, *, xnnpack: bool = False) -> None:
        plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self.interpreter = Interpreter(
            model_content=file,
            num_threads=1,
            experimental_op_resolver_type=OpResolverType.AUTO if xnnpack else plain,
        )
        self.interpreter.allocate_tensors()

    def draw_inputs(self, random: np.random.Generator, free: int = 1) -> list[Array]:
        """Integers without a scale are small, so that they can be indices."""
        inputs = []
        values: Array
        for port in self.interpreter.get_input_details():
            shape = [free if n < 0 else n for n in port["shape_signature"]]
            dtype = np.dtype(port["dtype"])
            if port["quantization"][0]:
                values = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape)
            else:
                values = (
                    random.normal(size=shape) if dtype.kind == "f" else random.integers(0, 3, shape)
                )
            inputs.append(np.asarray(values, dtype))
        return inputs

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        ports = list(zip(self.interpreter.get_input_details(), inputs, strict=True))
        if any(tuple(port["shape"]) != value.shape for port, value in ports):
            for port, value in ports:
                self.interpreter.resize_tensor_input(port["index"], value.shape)
            self.interpreter.allocate_tensors()
        for port, value in ports:
            self.interpreter.set_tensor(port["index"], value)
        self.interpreter.invoke()
        outputs = self.interpreter.get_output_details()
        return [self.interpreter.get_tensor(port["index"]) for port in outputs]
