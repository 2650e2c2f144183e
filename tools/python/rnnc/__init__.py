"""Compiles recurrent networks from model files, PyTorch or Keras, and runs them.

model = rnnc.compile("model.onnx")
outputs = model.run(None, {"x": x})
"""

from rnnc import _native
from rnnc._errors import CompileError, CompileWarning, Error, ExportError, RunError
from rnnc._from_keras import from_keras
from rnnc._from_torch import from_torch
from rnnc._model import Model, Stream, compile
from rnnc._options import Options
from rnnc._program import TensorInfo

__all__ = [
    "CompileError",
    "CompileWarning",
    "Error",
    "ExportError",
    "Model",
    "Options",
    "RunError",
    "Stream",
    "TensorInfo",
    "compile",
    "from_keras",
    "from_torch",
]
__version__ = _native.VERSION
