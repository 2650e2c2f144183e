"""Runs a case, and says whether rnnc is right."""

import copy
import json
import multiprocessing
import re
import shutil
import subprocess
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from enum import Enum
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import onnx
from onnx import numpy_helper

from differential.calls import call_library
from differential.cases import Case
from differential.layers import remove_layouts
from harness import RNNC, Array, Tensors, reference

T = TypeVar("T")

# How far each operand may be off through rounding that nobody could avoid, and the error allowed.
FLOAT, SHORT_OPERANDS, BYTE_OPERANDS = (4e-7, 1e-5), (1e-4, 2e-3), (5e-3, 5e-2)


class Outcome(Enum):
    RIGHT = "right"
    REFUSED = "refused"
    # ONNX Runtime cannot run the model, or the difference is no more than rounding explains.
    NO_ANSWER = "no answer"
    UNSTABLE = "unstable"
    CRASHED = "crashed"
    # The code differs from the evaluator, or both differ from ONNX Runtime.
    WRONG_CODE = "wrong code"
    WRONG_IMPORT = "wrong import"

    @property
    def is_fault(self) -> bool:
        return self in (Outcome.CRASHED, Outcome.WRONG_CODE, Outcome.WRONG_IMPORT)


class Verdict(NamedTuple):
    outcome: Outcome
    detail: str = ""


def in_child(function: Callable[..., T], *arguments: object) -> T:
    """Run what may crash in a process of its own. A crash raises BrokenExecutor."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(function, *arguments).result()


def ask_onnx_runtime(model: onnx.ModelProto, calls: list[Tensors]) -> list[Tensors]:
    model = copy.deepcopy(model)
    remove_layouts(model.graph)
    return [reference(model.SerializeToString(), inputs, optimise=False) for inputs in calls]


def get_accuracy(case: Case) -> tuple[float, float]:
    """The weights are exact in every type, but int8 also rounds what they multiply."""
    if case.weight_type != "int8":
        return FLOAT
    has_short_operands = case.target.split(",")[0] in ("x86-64", "wasm32", "aarch64")
    has_short_operands &= "--dispatch" not in case.flags
    return SHORT_OPERANDS if has_short_operands else BYTE_OPERANDS


def is_unstable(case: Case) -> bool:
    """Whether ONNX Runtime moves by half the tolerance when every operand is rounded otherwise."""
    (rounding, tolerance), rng = get_accuracy(case), np.random.default_rng(0)

    def nudge(value: Array) -> Array:
        if value.dtype.kind != "f":
            return value
        step = rounding * np.abs(value).max(initial=0)
        return np.asarray(value + step * rng.uniform(-1, 1, value.shape), value.dtype)

    def moves(a: Array, b: Array) -> bool:
        bound = tolerance / 2 * np.abs(b.astype(float)).max(initial=1)
        return a.shape != b.shape or not np.allclose(a, b, 0, bound * (b.dtype.kind == "f"), True)

    clean = [{name: np.array(np.nan_to_num(v)) for name, v in call.items()} for call in case.calls]
    expected = ask_onnx_runtime(case.model, clean)
    for _ in range(6):
        model = copy.deepcopy(case.model)
        scales = {node.input[2] for node in model.graph.node if node.op_type == "Resize"}
        for tensor in model.graph.initializer:
            if tensor.name not in scales and len(tensor.dims) > 1:
                value = nudge(numpy_helper.to_array(tensor))
                tensor.CopyFrom(numpy_helper.from_array(value, tensor.name))
        calls = [{name: nudge(value) for name, value in call.items()} for call in clean]
        for actual, wanted in zip(ask_onnx_runtime(model, calls), expected, strict=True):
            if any(moves(actual[name], wanted[name]) for name in wanted):
                return True
    return False


def save(case: Case, expected: list[Tensors], folder: Path) -> list[str]:
    """Write the case in the layout of ONNX's tests, and return the command that checks it."""
    shutil.rmtree(folder, ignore_errors=True)
    for call, sides in enumerate(zip(case.calls, expected, strict=True)):
        (data := folder / f"test_data_set_{call}").mkdir(parents=True)
        # What ONNX Runtime makes of a NaN is an accident, so only the evaluator judges that.
        has_nan = any(np.isnan(value).any() for value in sides[0].values())
        for side, tensors in zip(["input", "output"][: 2 - has_nan], sides, strict=False):
            for index, value in enumerate(tensors.values()):
                np.save(data / f"{side}_{index}.npy", value)
    onnx.save(case.model, folder / "model.onnx")
    flags = [flag for flag in case.flags if flag != "--step-batch"]
    flags += ["--tolerance", str(get_accuracy(case)[1])]
    if case.weight_type != "f32" and {"--state", "--stream"} & {*flags}:
        flags += ["--frames", "0"]
    return [RNNC, "verify", str(folder / "model.onnx"), "--data", str(folder), "--evaluate", *flags]


def verify(command: list[str]) -> Verdict:
    try:
        done = subprocess.run(
            [*command, "--json"], capture_output=True, text=True, check=False, timeout=120
        )
    except subprocess.TimeoutExpired:
        return Verdict(Outcome.CRASHED, "it hangs")
    errors = re.findall(r"error: (.*)", done.stderr) or [done.stderr[:300]]
    if done.returncode not in (0, 1) or "internal error" in done.stderr:
        return Verdict(Outcome.CRASHED, f"status {done.returncode}: {errors[0]}")
    if not done.stdout:
        return Verdict(Outcome.REFUSED, errors[0])
    failed = [entry for entry in json.loads(done.stdout)["sets"] if not entry["passed"]]
    wrong = [entry for entry in failed if "the call is refused" not in entry["problem"]]
    if evaluated := [entry for entry in wrong if entry["name"].endswith("(evaluated)")]:
        return Verdict(Outcome.WRONG_CODE, evaluated[0]["problem"])
    if wrong:
        return Verdict(Outcome.WRONG_IMPORT, wrong[0]["problem"])
    # The evaluator took these inputs, so the code must too.
    return Verdict(Outcome.WRONG_CODE, failed[0]["problem"]) if failed else Verdict(Outcome.RIGHT)


def link_and_call(case: Case, expected: list[Tensors], folder: Path) -> Verdict:
    try:
        in_child(call_library, case, expected, get_accuracy(case)[1], folder)
    except BrokenExecutor:
        return Verdict(Outcome.CRASHED, "a call of the library crashes")
    except AssertionError as error:
        # `verify` was not given --step-batch, which may refuse a model of its own accord.
        if refusal := re.search(r"onnx: error: (.*)", str(error)):
            return Verdict(Outcome.REFUSED, refusal[1])
        return Verdict(Outcome.WRONG_CODE, " ".join(str(error).split())[:300])
    return Verdict(Outcome.RIGHT)


def judge(case: Case, folder: Path) -> Verdict:
    try:
        expected = in_child(ask_onnx_runtime, case.model, case.calls)
    except Exception as error:  # Its exceptions share no narrower base.
        return Verdict(Outcome.NO_ANSWER, str(error)[:300])
    command = save(case, expected, folder)
    (folder / "command").write_text(" ".join(command) + "\n")
    verdict = verify(command)
    if verdict.outcome == Outcome.RIGHT and case.linked:
        verdict = link_and_call(case, expected, folder)
    if verdict.outcome in (Outcome.WRONG_CODE, Outcome.WRONG_IMPORT) and in_child(
        is_unstable, case
    ):
        return Verdict(Outcome.UNSTABLE, verdict.detail)
    return verdict
