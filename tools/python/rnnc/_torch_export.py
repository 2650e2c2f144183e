"""Gives a PyTorch module a flat, named interface, and exports it."""

import contextlib
import inspect
import io
import logging
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import torch
from torch.utils import _pytree as pytree

from rnnc._errors import ExportError
from rnnc._exports import check_names
from rnnc._options import Options, spell
from rnnc._torch_complex import Unsupported
from rnnc._torch_draws import HeldDraws
from rnnc._torch_fourier import FindingSpectra, SpectralStandIns
from rnnc._torch_functions import StandInFunctions
from rnnc._torch_layers import for_scripting, for_tracing, standing_in
from rnnc._torch_reads import RefusingReads
from rnnc._torch_script import Scripted, insert_stand_ins
from rnnc._torch_transformers import restoring_scales, scanning_in_scripts, without_caches

Tensors = dict[str, torch.Tensor]


@contextlib.contextmanager
def evaluating(module: torch.nn.Module, example: Any) -> Iterator[None]:
    """Turns dropout off, and afterwards restores each part's mode and the random generator."""
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not {type(module).__name__}")
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with (
            torch.random.fork_rng(devices=[]),
            torch.no_grad(),
            restoring_scales(module),
            without_caches(module, _split_arguments(example)),
        ):
            yield
    finally:
        for part, mode in modes:
            part.training = mode


def _hides_tensors(value: Any) -> bool:
    """Whether an object such as a dataclass holds tensors, other than a module's weights."""
    if callable(value):
        return False
    fields = [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
    fields += getattr(value, "__dict__", {}).values()
    return any(isinstance(x, torch.Tensor) for x in pytree.tree_leaves(fields))


def _find_tensors(tree: Any, name: str) -> list[tuple[str, torch.Tensor]]:
    """The tensors of nested tuples and dicts, each named by the way to it."""

    def describe(step: Any) -> str:
        return str(next(getattr(step, x) for x in ("key", "name", "idx") if hasattr(step, x)))

    found = []
    for path, leaf in pytree.tree_flatten_with_path(tree)[0]:
        is_keyed = path and not hasattr(path[0], "idx")
        prefix = [] if is_keyed and name == "output" else [name]
        full_name = "_".join([*prefix, *map(describe, path)])
        if isinstance(leaf, torch.Tensor):
            found.append((full_name, leaf))
        elif _hides_tensors(leaf):
            raise ExportError(
                f"{full_name!r} is a {type(leaf).__name__}, whose tensors an export would lose\n"
                "  note: put them in a tuple, a NamedTuple or a dict"
            )
    return found


def _name(
    found: list[tuple[str, torch.Tensor]], names: Sequence[str] | None, option: str, owner: str
) -> Tensors:
    defaults = [name for name, _ in found]
    if names is not None:
        check_names(names, option, owner, defaults)
    return dict(zip(names or defaults, (tensor for _, tensor in found), strict=True))


def _as_real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _split_arguments(example: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(example, Mapping):
        return (), dict(example)
    return (tuple(example) if isinstance(example, tuple | list) else (example,)), {}


def _get_parameter_names(module: torch.nn.Module) -> list[str]:
    if schema := getattr(module.forward, "schema", None):  # The module is TorchScript already.
        return [argument.name for argument in schema.arguments[1:]]
    parameters = inspect.signature(module.forward).parameters.values()
    return [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]


class FlatModule(torch.nn.Module):
    """Takes and returns only real tensors. Whatever else the example holds stays constant.

    A complex tensor gets a last axis for its two parts.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        example: Any,
        input_names: Sequence[str] | None,
        output_names: Sequence[str] | None,
        free_axes: Mapping[str, Mapping[int, str]],
        options: Options,
    ) -> None:
        super().__init__()
        self.constants: Collection[str] = options.get("const") or ()
        self.training = False
        self.holds_draws = False
        self.inner = module
        self.arguments = positional, keywords = _split_arguments(example)
        parameters = _get_parameter_names(module)
        parameters += (f"input_{i}" for i in range(len(parameters), len(positional)))
        named = [*zip(parameters, positional, strict=False), *keywords.items()]
        found = [pair for name, value in named for pair in _find_tensors(value, name)]
        given = _name(found, input_names, "input_names", "the example holds")
        self._ranks = {name: x.dim() for name, x in given.items()}
        self._are_complex = [x.is_complex() for x in given.values()]
        self.example = {name: _as_real(x) for name, x in given.items()}
        if not self.example:
            raise ExportError("the example holds no torch.Tensor")
        tensors = (*self.example.values(), *module.parameters())
        if any(x.device.type != "cpu" for x in tensors):
            raise ExportError("move the module and the example to the CPU first, with .cpu()")
        if any(x.dtype == torch.bfloat16 for x in tensors):
            raise ExportError("rnnc has no bfloat16; convert the module and example with .float()")

        with FindingSpectra() as spectra:
            results = _find_tensors(self._call(*self.copy_example()), "output")
        self.is_spectral = spectra.found
        if not results:
            raise ExportError("the module returns no tensor, nor a tuple, list or dict of them")
        self.output_names = list(_name(results, output_names, "output_names", "the module returns"))
        if both := self.example.keys() & self.output_names:
            raise ExportError(f"{both.pop()!r} names an input and an output; give output_names")
        self.free_axes = {name: self._read_axes(name, axes) for name, axes in free_axes.items()}
        for name, shape in (options.get("shape") or {}).items():
            self._free_as_in_shape(name, spell(shape))
        # A fixed length would be spelled out all over an istft, where no stream could follow it.
        if self.is_spectral:
            self.free_streamed_axes(options)

    def free_streamed_axes(self, options: Options) -> bool:
        """Frees the axes that the option `stream` names, and says whether any was fixed."""
        was_fixed = False
        for name, axis in (options.get("stream") or {}).items():
            rank = self._ranks.get(name, 0)
            if axis in range(-rank, rank) and axis % rank not in self.free_axes.get(name, {}):
                self.free_axes.setdefault(name, {})[axis % rank] = "time"
                was_fixed = True
        return was_fixed

    def _free_as_in_shape(self, name: str, shape: str) -> None:
        """An axis that the option `shape` frees must be exported and checked as a free one."""
        words = [x.strip(" '\"") for x in shape.strip(" []()").split(",") if x.strip()]
        if name not in self.example or len(words) != self.example[name].dim():
            return  # The compiler says what is wrong.
        self.free_axes[name] = {
            axis: f"{name}_dim{axis}" if word in ("?", "None", "-1") else word
            for axis, word in enumerate(words)
            if not word[:1].isdigit()
        }

    def _read_axes(self, name: str, axes: Mapping[int, str]) -> dict[int, str]:
        if name not in self.example:
            raise ExportError(f"free_axes names {name!r}, but the inputs are {list(self.example)}")
        rank = self._ranks[name]
        if not isinstance(axes, Mapping) or not all(x in range(-rank, rank) for x in axes):
            raise ExportError(
                f"free_axes[{name!r}] must map axes below {rank} to names, as in {{0: 'time'}}"
            )
        return {axis % rank: label for axis, label in axes.items()}

    @contextlib.contextmanager
    def holding_draws(self, holds: bool) -> Iterator[None]:
        """Goes around a run or an export."""
        held = HeldDraws() if holds else contextlib.nullcontext()
        with held, mock.patch.object(self, "holds_draws", holds):
            yield

    def flatten(self, example: Any) -> Tensors:
        """Names the tensors of a further example."""
        positional, keywords = _split_arguments(example)
        found = _find_tensors((positional, [keywords.get(key) for key in self.arguments[1]]), "")
        if len(found) != len(self.example):
            raise ExportError(f"each of check_inputs must hold {list(self.example)}")
        return {name: _as_real(x) for name, (_, x) in zip(self.example, found, strict=True)}

    def _call(self, *tensors: torch.Tensor) -> Any:
        remaining = (
            torch.view_as_complex(x.contiguous()) if is_complex else x
            for x, is_complex in zip(tensors, self._are_complex, strict=True)
        )
        positional, keywords = pytree.tree_map_only(
            torch.Tensor, lambda _: next(remaining), self.arguments
        )
        return self.inner(*positional, **keywords)

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        leaves = pytree.tree_leaves(self._call(*tensors))
        return tuple(_as_real(leaf) for leaf in leaves if isinstance(leaf, torch.Tensor))

    def copy_example(self) -> tuple[torch.Tensor, ...]:
        """Exporters take a tensor that is passed twice, as in (zeros, zeros), for one input."""
        return tuple(tensor.detach().clone() for tensor in self.example.values())


@contextlib.contextmanager
def _exporting() -> Iterator[None]:
    """The check judges the export, so the exporters' many warnings would only mislead."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        # A failure would print the whole graph, which no setting prevents.
        silence = mock.patch.object(torch._C, "_jit_onnx_log", create=True)
        with warnings.catch_warnings(action="ignore"), silence:
            yield
    except Unsupported:
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        text = "\n".join([line for line in str(cause).splitlines() if line.strip()][:4])
        text = text.partition("[Caused by the value")[0].rstrip()  # The rest is TorchScript's IR.
        raise ExportError(f"{type(cause).__name__}: {text[:600]}") from error
    finally:
        logger.setLevel(level)


def _export_torchscript(flat: FlatModule, module: torch.nn.Module) -> bytes:
    file: Any = io.BytesIO()
    torch.onnx.export(
        module,
        flat.copy_example(),
        file,
        dynamo=False,
        opset_version=18 if flat.is_spectral else 17,  # Col2Im is new in 18.
        input_names=list(flat.example),
        output_names=flat.output_names,
        dynamic_axes=flat.free_axes,
    )
    return bytes(file.getvalue())


def _trace(flat: FlatModule) -> bytes:
    reads = RefusingReads(list(flat.example), flat.constants)
    spectra = SpectralStandIns() if flat.is_spectral else contextlib.nullcontext()
    with (
        spectra,
        StandInFunctions(),
        reads,
        _exporting(),
        standing_in(flat, for_tracing),
        scanning_in_scripts(flat),
    ):
        return _export_torchscript(flat, flat)


def _script(flat: FlatModule) -> bytes:
    with _exporting(), standing_in(flat.inner, for_scripting):
        # PyTorch 2.16 no longer has trace as torch.jit.trace.
        from torch.jit._trace import trace

        # Exported by itself, a script makes an input of every argument. Tracing the call to it
        # keeps those that are not tensors constant.
        inner = flat.inner
        with standing_in(flat, lambda part: Scripted(part) if part is inner else None):
            traced = trace(flat, flat.copy_example(), check_trace=False)
            insert_stand_ins(traced, flat.holds_draws)
            return _export_torchscript(flat, traced)


def _dynamo(flat: FlatModule) -> bytes:
    # Where the module's path depends on its data, torch.export prints the whole graph.
    with _exporting(), contextlib.redirect_stderr(io.StringIO()), StandInFunctions():
        axes = tuple(flat.free_axes.get(name, {}) for name in flat.example)
        program = torch.onnx.export(
            flat,
            flat.copy_example(),
            dynamo=True,
            verbose=False,
            input_names=list(flat.example),
            output_names=flat.output_names,
            dynamic_shapes=(axes,) if flat.free_axes else None,
        )
        assert program is not None
        return bytes(program.model_proto.SerializeToString())


# In the order in which they are tried. Tracing keeps layers whole and is quick. Scripting keeps
# Python's loops and branches. torch.export knows the newest operators.
EXPORTERS: dict[str, Callable[[FlatModule], bytes]] = {
    "tracing": _trace,
    "scripting": _script,
    "torch.export": _dynamo,
}
