"""From a PyTorch module to a checked model. PyTorch is imported only when this is used."""

import importlib.util
import os
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from rnnc._advice import names_an_option
from rnnc._errors import CompileError, CompileWarning, ExportError, RunError
from rnnc._exports import encode_sample_rate, keep_refused, select_checked_flags
from rnnc._model import Model
from rnnc._options import Options, to_flags
from rnnc._source import Source

if TYPE_CHECKING:
    import torch


def _find_sample_rate(module: "torch.nn.Module") -> int:
    parts = [x for x in module.modules() if type(x).__module__.startswith("torchaudio.")]
    # A resampler has two rates, so the transforms after it say nothing about the input.
    keys = ("sample_rate", "orig_freq", "new_freq")
    rates = {getattr(part, key) for part in parts for key in keys if hasattr(part, key)}
    return round(rates.pop()) if len(rates) == 1 else 0


def _explain(module: "torch.nn.Module", problems: dict[str, Exception]) -> str:
    """Says why all exporters failed, without the failures that tell the user nothing."""
    from torch.jit._script import ScriptModule

    # If the first export was refused for the sake of an option, the others are beside the point.
    judged = next((x for x in problems.values() if not isinstance(x, ExportError)), None)
    if isinstance(judged, CompileError) and names_an_option(str(judged)):
        return str(judged)
    scripts = [name for name, part in module.named_modules() if isinstance(part, ScriptModule)]
    advice = "since rnnc then has more ways to export it"
    if isinstance(module, ScriptModule):  # Only one exporter takes such a module at all.
        return (
            f"the module is TorchScript already, and its export fails; pass it unscripted, {advice}"
            f"\n{textwrap.indent(str(problems['scripting']), '  ')}"
        )
    methods: dict[str, list[str]] = {}
    for method, problem in problems.items():
        methods.setdefault(str(problem), []).append(method)
    lines = [f"no way of exporting {type(module).__name__} works"]
    if scripts:
        lines.append(f"  note: its part {scripts[0]!r} is TorchScript; try it unscripted, {advice}")
    lines += (f"{' and '.join(x)}:\n{textwrap.indent(text, '  ')}" for text, x in methods.items())
    return "\n".join(lines)


def from_torch(
    module: "torch.nn.Module",
    example: Any,
    *,
    free_axes: Mapping[str, Mapping[int, str]] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    check_inputs: Sequence[Any] | None = None,
    tolerance: float | None = None,
    sample_rate: int | None = None,
    onnx_path: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Model:
    """Exports a module, compiles it, and checks the result against the module.

        rnnc.from_torch(net, (x, (h, c)), free_axes={"x": {0: "time"}},
                        input_names=["x", "h0", "c0"], output_names=["y", "hn", "cn"],
                        state={"h0": "hn", "c0": "cn"})

    Args:
        module: Is used in eval mode, and left as it was.
        example: A tensor, a tuple of arguments or a dict of keyword arguments. They may nest in
            tuples and dicts, but not in other objects. What is not a tensor stays constant.
        free_axes: For each input, the axes that are chosen at run time, and their names. Axes
            with one name are equal. The option `shape` frees axes too.
        input_names: One for each tensor of the example. By default, the parameters' names, with
            hx_0 and hx_1 for a pair hx. An input that is never read is left out, with a warning.
        output_names: One for each tensor of the result. By default, output for a single one, a
            dict's keys, or output_0, output_1_0 and so on.
        check_inputs: Further examples to check with. By default they are drawn at random, at
            other extents and with nonzero states. Long extents are checked either way.
        tolerance: The largest error, over the larger of 1 and an output's largest magnitude.
            By default 1e-4, or 5e-3 for float16.
        sample_rate: The samples a second that the model is for. By default that of torchaudio's
            transforms in it, if they agree. 0 states none.
        onnx_path: Where to keep the export, for the rnnc command. If the compiler refuses it, it
            is kept there or else in a temporary file, which the error names.
        options: As for `compile`.

    Raises ExportError if no exporter gives a model that compiles and agrees with the module.

    Exporters:
        The module is traced first. If that export fails the check, the module is scripted, and
        then given to torch.export. A trace is not used if the module reads an input's value into
        Python, as with int(n), .item() or an if, unless it only asserts, raises or prints.

        rnnc supplies its own export for nn.LSTM with proj_size, for the built-in cells in a loop
        of free length, and for nn.RMSNorm, logcumsumexp and torch.multinomial. If the export can
        be streamed only with a free time axis, that axis is freed.

    A loop whose count is an input:
        Give the count as a tensor in the example. The loop may be over range(n), range(int(n)) or
        range(n.item()), and the parameter may be declared as an int. Such a module is scripted,
        so it must keep to TorchScript. For example, a state must start as zeros and not as None.

    Mamba and RWKV:
        The Mamba, Mamba2, FalconMamba and RWKV classes of transformers may stand alone or inside
        your module. Their loops over time are found by their names in transformers 5.27. They run
        with use_cache=False, unless the example sets that argument or your module reads the
        cache. RWKV's state is a list of tensors, which may be passed in and returned. Mamba's
        cache is an object, so it stays out of the interface; use the option `stream`.

    Fourier transforms and complex tensors:
        torch.stft and torch.istft work with all their options and a real window. So do fft, ifft,
        rfft and irfft of torch.fft, their forms for several axes, and torchaudio's Spectrogram,
        MelSpectrogram and InverseSpectrogram. Complex tensors support these operations:

            +, -, *, /, **, @, einsum, linear, exp, log, sqrt, sgn, conj, sum, mean, where
            abs, angle, real, imag, polar, complex, view_as_real, view_as_complex
            indexing, assignment, transposes, reshapes, cat, stack, split, pad

        A complex input or output becomes a real tensor with a last axis of 2. Such a module must
        be traced, so it cannot be TorchScript or loop in Python over a free number of frames.

    The check:
        It runs the example, and random inputs at the example's extents, at longer and shorter
        ones, and at 1. States, and float inputs that the example holds constant, are drawn between
        -1 and 1. Lengths are drawn in falling order, and other values from the example's own. A
        lone integer or flag is also tried with another value.

        Each free axis then grows fourfold at a time, up to its bound in `dim`, or else to the
        larger of 1,024 and 64 times the example's extent. It stops sooner if the module rejects
        the length or overflows, or if a run would be costly; a stop for cost below 256 gives a
        warning. With check_inputs, these long inputs repeat the example.

        Over a long sequence, rounding alone can exceed the tolerance. Such a difference passes,
        with a warning, if it is at most eight times what the module's own answer moves when its
        weights and inputs change by a millionth.

        A module that draws random floats is checked with the draws held fixed. One that samples
        with torch.multinomial or Categorical is checked with the likeliest classes. Both give a
        warning, and the compiled model still draws. Other ways of sampling are refused.
    """
    for package in ("torch", "onnx"):
        if not importlib.util.find_spec(package):
            raise ImportError(f"from_torch needs {package}: pip install {package}", name=package)
    from rnnc._torch_check import Mismatch, compare
    from rnnc._torch_complex import Unsupported
    from rnnc._torch_export import EXPORTERS, FlatModule, evaluating
    from rnnc._torch_trials import Trials

    flags = to_flags(options, from_torch.__kwdefaults__ or ())
    checked_flags = select_checked_flags(flags)
    # The export to keep if the compiler refuses all, and what to call it.
    refusals: list[tuple[Source, str]] = []

    def export_and_check(flat: FlatModule) -> tuple[Source, list[str]]:
        rate = _find_sample_rate(module) if sample_rate is None else sample_rate
        metadata = encode_sample_rate(rate)
        trials = Trials(flat, options, check_inputs)
        problems: dict[str, Exception] = {}
        for method, export in EXPORTERS.items():
            try:
                # A module that draws random numbers is compared with its draws held fixed.
                with flat.holding_draws(trials.is_random):
                    checked = Source({"model.onnx": export(flat) + metadata})
                source = checked
                if trials.is_random:
                    source = Source({"model.onnx": export(flat) + metadata})
                remarks = compare(Model(checked, checked_flags), flat, trials, tolerance)
                return source, trials.warnings + remarks
            except Unsupported as error:
                raise ExportError(f"in {type(module).__name__}, {error}") from error
            except (CompileError, ExportError, Mismatch, RunError) as error:
                problems[method] = error
                if isinstance(error, CompileError) and not refusals:
                    refusals.append((source, f"the unchecked export from {method}"))
        raise ExportError(_explain(module, problems))

    def export_and_compile(flat: FlatModule) -> tuple[Source, Model, list[str]]:
        source, remarks = export_and_check(flat)
        model = Model(source, flags)
        try:
            return source, model, model._program.warnings + remarks
        except CompileError as refusal:
            refusals[:] = [(source, "the export")]
            # The example's length may have become a number in the export, as in `y[..., :length]`.
            if not flat.free_streamed_axes(options):
                raise
            try:
                return export_and_compile(flat)
            except ExportError:
                raise refusal from None

    with evaluating(module, example):
        flat = FlatModule(module, example, input_names, output_names, free_axes or {}, options)
        try:
            source, model, messages = export_and_compile(flat)
        except (CompileError, ExportError) as error:
            if not refusals:
                raise
            source, what = refusals[0]
            note = keep_refused(source.files["model.onnx"], onnx_path, what)
            raise type(error)(f"{error}{note}") from error.__cause__

    for message in messages:
        warnings.warn(message, CompileWarning, stacklevel=2)
    if onnx_path is not None:
        Path(onnx_path).write_bytes(source.files["model.onnx"])
    return model
