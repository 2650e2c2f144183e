"""Compiles recurrent networks from model files, PyTorch or Keras, and runs them.

model = rnnc.compile("model.onnx")
outputs = model.run(None, {"x": x})
"""

from rnnc import _native
from rnnc._batch import Batch
from rnnc._errors import CompileError, CompileWarning, Error, ExportError, LoadError, RunError
from rnnc._feeds import TensorInfo
from rnnc._from_keras import from_keras
from rnnc._from_torch import from_torch
from rnnc._load import load
from rnnc._model import Model, compile
from rnnc._options import Options
from rnnc._stream import Stream

__all__ = [
    "Batch",
    "CompileError",
    "CompileWarning",
    "Error",
    "ExportError",
    "LoadError",
    "Model",
    "Options",
    "RunError",
    "Stream",
    "TensorInfo",
    "compile",
    "from_keras",
    "from_torch",
    "load",
]
__version__ = _native.VERSION
