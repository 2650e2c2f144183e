"""Notices when a traced module takes a value out of an input and into Python.

A trace records only what is done to tensors. It keeps `int(horizon)` as the example's number, and
`if x.sum() > 0` as the example's branch. No choice of test inputs is sure to show that.
"""

import ast
import functools
import inspect
import linecache
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from rnnc._errors import ExportError

# The functions whose result a trace takes for a constant.
_READS = frozenset(
    {"__bool__", "__complex__", "__float__", "__index__", "__int__", "item", "tolist"}
    | {"__array__", "__dlpack__", "numpy", "__contains__", "allclose", "equal", "is_nonzero"}
)
# A trace follows a tensor through these, but not a list of tensors.
_CONSTRUCTORS = frozenset({"as_tensor", "asarray", "new_tensor", "tensor"})
# The operators that use only the shape or the type of a tensor.
_SHAPE_ONLY = re.compile(r"aten::(size|numel|_shape_as_tensor|\w+_like|new_\w+)")
# The modules that stand between a read and this file.
_GO_BETWEENS = re.compile(r"torch\.(overrides|_tensor)|(numpy|rnnc)\..*")
_REPORTERS = re.compile(r"print|warnings\.warn|log(ging|ger)\.\w+")


def _find_writes(value: torch.Value) -> Iterator[torch.Value]:
    """What is written into a part of the tensor, as by `x[0] = n`. A trace hangs that on a view."""
    for use in value.uses():
        if use.offset == 0 and use.user.kind() in ("aten::select", "aten::slice"):
            yield from _find_writes(use.user.output())
        elif use.offset == 0 and re.fullmatch(r"aten::\w+[^_]_", use.user.kind()):
            yield from use.user.outputs()


def _find_inputs_behind(tensors: list[torch.Tensor]) -> set[int]:
    """The positions of the traced inputs whose values flow into the tensors."""
    positions, seen = set(), set()
    pending = [torch._C._get_value_trace(x) for x in tensors]  # type: ignore[attr-defined]
    while pending:
        value = pending.pop()
        if value.unique() in seen:
            continue
        seen.add(value.unique())
        pending += _find_writes(value)
        node = value.node()
        if node.kind() == "prim::Param":
            positions.add(value.offset())
        elif node.kind() == "aten::type_as":
            pending.append(node.inputsAt(0))
        elif not _SHAPE_ONLY.fullmatch(node.kind()):
            pending += node.inputs()
    return positions


def _only_reports(code: ast.AST) -> bool:
    """Whether the code can do no more than raise, print or warn."""
    match code:
        case ast.If(body=body, orelse=others):
            return all(map(_only_reports, body + others))
        case ast.Expr(value=ast.Call(func=function)):
            return bool(_REPORTERS.fullmatch(ast.unparse(function)))
    return isinstance(code, ast.Assert | ast.Raise)


@functools.lru_cache(maxsize=16)  # A loop over time asks at each step.
def _is_harmless(source: str, place: tuple[int, int]) -> bool:
    """Whether the statement at that line and column only reports. Unknown code never does."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # The file has changed since it was imported.
        return False
    around = [
        x
        for x in ast.walk(tree)  # From the outside in.
        if isinstance(x, ast.stmt | ast.Lambda)
        and (x.lineno, x.col_offset) <= place < (x.end_lineno, x.end_col_offset)
    ]
    return bool(around) and _only_reports(around[-1])


class RefusingReads(torch.overrides.TorchFunctionMode):
    """Goes around a trace, and at its end raises ExportError if it has lost an input's value."""

    def __init__(self, input_names: Sequence[str], constants: Collection[str]) -> None:
        super().__init__()
        self._names = {i: name for i, name in enumerate(input_names) if name not in constants}
        self._problem = ""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name in _READS:
            self._judge((args, kwargs))
        elif name in _CONSTRUCTORS:
            self._judge([x for x in args if isinstance(x, list | tuple)])
        return func(*args, **(kwargs or {}))

    def _judge(self, arguments: Any) -> None:
        tensors = [x for x in pytree.tree_leaves(arguments) if isinstance(x, torch.Tensor)]
        if self._problem or not tensors or not torch._C._get_tracing_state():
            return
        frame = inspect.currentframe()
        while frame and _GO_BETWEENS.fullmatch(frame.f_globals.get("__name__", "")):
            frame = frame.f_back
        # PyTorch's own layers read values to validate them, as those of a packed sequence.
        if not frame or frame.f_globals.get("__name__", "").startswith("torch."):
            return
        names = [self._names[i] for i in sorted(_find_inputs_behind(tensors) & self._names.keys())]
        if not names:
            return
        caller = inspect.getframeinfo(frame, context=0)
        column = caller.positions.col_offset if caller.positions else None
        source = "".join(linecache.getlines(caller.filename))
        if column is not None and _is_harmless(source, (caller.lineno, column)):
            return
        code = linecache.getline(caller.filename, caller.lineno).strip()
        self._problem = (
            f"{caller.function} reads a value of {' and '.join(map(repr, names))} into Python, "
            "so a trace would keep the example's\n"
            f"  note: {caller.filename}:{caller.lineno}: {code}\n"
            "  note: compute with tensors, as with torch.where for a branch, or make the module "
            "fit for scripting\n"
            "  note: if the value never changes, put a Python number in the example"
        )

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        super().__exit__(kind, error, traceback)  # type: ignore[no-untyped-call]
        if self._problem and isinstance(error, ExportError | None):
            raise ExportError(self._problem)
