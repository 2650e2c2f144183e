"""From a Keras model to a checked model. Keras is imported only to load a file."""

import importlib.util
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from rnnc._errors import CompileError, CompileWarning
from rnnc._exports import encode_sample_rate, keep_refused, select_checked_flags
from rnnc._keras_files import load_model
from rnnc._model import Model
from rnnc._options import Options, to_flags
from rnnc._source import Source


def _is_keras_2(model: Any) -> bool:
    for kind in type(model).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in ("keras", "tf_keras") and kind.__name__ == "Model":
            return package == "tf_keras" or sys.modules[package].__version__.startswith("2.")
    raise TypeError(f"expected a Keras model or a path, not {type(model).__name__}")


def from_keras(
    model: Any,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    check_inputs: Sequence[Any] | None = None,
    tolerance: float | None = None,
    sample_rate: int = 0,
    onnx_path: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Model:
    """Translates a Keras model, compiles it, and checks the result against Keras.

        rnnc.from_keras("tagger.keras", dim={"batch": 1}).save("out")

    Args:
        model: A Sequential or functional model of Keras 3 or tf_keras, which is left as it was,
            or the path of a .keras or .h5 file.
        input_names: One for each input. By default, the names of the Input layers.
        output_names: One for each output. By default, the names of the layers that give them.
        check_inputs: Examples to check with, each as the model takes it. By default they are
            drawn at random, at several lengths and with masked steps.
        tolerance: The largest error, over the larger of 1 and an output's largest magnitude.
            By default 1e-4, or 2e-2 with mixed precision.
        sample_rate: The samples a second that the model is for. 0 states none.
        onnx_path: Where to keep the translation, for the rnnc command.
        options: As for `compile`. Layers with `stateful=True` add their pairs to `state`.

    Raises ExportError if a layer is not supported, or if the result differs from Keras's.

    Layers:
        Recurrent: LSTM, GRU, SimpleRNN, RNN with one of their cells, and Bidirectional, with
            go_backwards, initial_state and return_state.
        Products: Dense, Embedding and Dot. Conv, its Transpose, DepthwiseConv and SeparableConv,
            in 1D and 2D with channels last.
        Attention: Attention, AdditiveAttention, and MultiHeadAttention on inputs without a mask.
            Each takes use_causal_mask.
        Scaling: Normalization, Rescaling, BatchNormalization and LayerNormalization.
        Activations: Activation, ReLU, LeakyReLU, PReLU, ELU and Softmax.
        Pools: Maximum and average, also global, in 1D and 2D.
        Shapes: Flatten, Reshape, Permute, RepeatVector, ZeroPadding1D, ZeroPadding2D, Cropping1D
            and UpSampling1D.
        Merges: Add, Subtract, Multiply, Average, Maximum, Minimum and Concatenate, and arithmetic
            and slices of tensors.
        Others: Masking, TimeDistributed and nested models. Dropout and noise do nothing.

    An axis of None becomes the free axis batch or time. If several inputs have a free length, each
    gets its own, such as x_time. A layer a with stateful=True gets the state a_h, and an LSTM also
    a_c, which start as zeros. The file of onnx_path then needs flags such as --state a_h=a_h_next.
    A model with a batch_size keeps it, unless you choose another, as with dim={"batch": 1}.

    With Masking, or an Embedding with mask_zero, any steps may be masked. The mask goes to the
    layers that get it in your version of Keras. Mixed precision is computed in float32.

    The check runs random inputs at lengths from 1 to 100, with masked steps, with random states,
    and in the units that a Normalization was adapted to.
    """
    if not importlib.util.find_spec("onnx"):
        raise ImportError("from_keras needs onnx: pip install onnx", name="onnx")
    from rnnc._keras_check import compare
    from rnnc._keras_export import Export

    flags = to_flags(options, from_keras.__kwdefaults__ or ())
    metadata = encode_sample_rate(sample_rate)
    if isinstance(model, str | os.PathLike):
        model = load_model(Path(model))
    chooses_batch = str((options.get("dim") or {}).get("batch")).isdecimal()
    export = Export(model, _is_keras_2(model), input_names, output_names, chooses_batch)
    source = Source({"model.onnx": export.proto.SerializeToString() + metadata})
    checked_flags = select_checked_flags(flags)
    for key in ("const", "state"):
        checked_flags.pop(key, None)
    if tolerance is None:
        tolerance = 2e-2 if export.graph.is_mixed else 1e-4
    if export.state_pairs:
        flags["state"] = flags.get("state", ()) + to_flags({"state": export.state_pairs})["state"]
    result = Model(source, flags)
    try:
        compare(model, Model(source, checked_flags), export, check_inputs, tolerance)
        messages = result._program.warnings
    except CompileError as error:
        note = keep_refused(source.files["model.onnx"], onnx_path, "the translation")
        raise CompileError(f"{error}{note}") from None
    for message in messages:
        warnings.warn(message, CompileWarning, stacklevel=2)
    if onnx_path is not None:
        Path(onnx_path).write_bytes(source.files["model.onnx"])
    return result
