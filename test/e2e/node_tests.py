"""Runs ONNX's own node tests through `rnnc verify`, and writes docs/operators.md from the results.

python test/e2e/node_tests.py
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum
from itertools import groupby
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

from harness import RNNC, ROOT, Tensors, reference, rnnc

PAGE = ROOT / "docs/operators.md"
TABLES_MARK = "<!-- test/e2e/node_tests.py writes everything below this line. -->\n"

# These are compared with ONNX Runtime, and not with their recorded outputs. The first is recorded
# to four digits. The second counts the part of a window that ceil_mode puts beyond the padding.
JUDGED_BY_ONNX_RUNTIME = {
    "test_averagepool_2d_ceil_last_window_starts_on_pad",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
}

# What a refused test needs, and how the message says so.
REFUSALS = {
    "other element types": r"element type .*not supported",
    "sequences at the interface": r"is not a tensor|is a sequence;",
    "training": r"training_mode|only inference",
    "`reduction=mean`": r"reduction is 'mean'",
    "`tf_crop_and_resize`": r"tf_crop_and_resize",
}


class Verdict(Enum):
    PASSED = "passed"
    REFUSED = "refused"
    FAULTY = "faulty"


@dataclass
class Result:
    name: str
    operator: str
    verdict: Verdict
    message: str


def read_families() -> dict[str, str]:
    """Return the family of each operator that rnnc claims."""
    rows = (line.split(maxsplit=1) for line in rnnc("operators").stdout.splitlines())
    return {row[0]: row[1] for row in rows}


def list_operators(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield f"{node.domain}.{node.op_type}" if node.domain else node.op_type
        for attribute in node.attribute:
            yield from list_operators(attribute.g)


def select_cases(families: dict[str, str]) -> list[TestCase]:
    with warnings.catch_warnings(action="ignore"):  # Some cases overflow on purpose.
        cases = collect_testcases(None)
    # An expanded case repeats another with other operators. Bernoulli's expects NumPy's draws.
    return [
        case
        for case in cases
        if case.model is not None
        and not re.search("_expanded|bernoulli", case.name)
        and set(list_operators(case.model.graph)) <= families.keys()
    ]


def save_case(case: TestCase, folder: Path) -> Tensors:
    """Write the model and its first data set, and return the inputs that are tensors."""
    assert case.model is not None and case.data_sets is not None
    onnx.save(case.model, folder / "model.onnx")
    inputs = {}
    for side, values in zip(("input", "output"), case.data_sets[0], strict=True):
        for index, value in enumerate(values):
            if value is None and side == "input":
                inputs[case.model.graph.input[index].name] = np.array("none")
            if isinstance(value, np.ndarray | np.generic):
                value = onnx.numpy_helper.from_array(np.asarray(value))
            if isinstance(value, onnx.TensorProto):
                onnx.save_tensor(value, folder / f"{side}_{index}.pb")
                if side == "input":
                    inputs[case.model.graph.input[index].name] = onnx.numpy_helper.to_array(value)
    if case.name in JUDGED_BY_ONNX_RUNTIME:
        (output,) = reference(folder / "model.onnx", inputs).values()
        onnx.save_tensor(onnx.numpy_helper.from_array(output), folder / "output_0.pb")
    return inputs


def verify(folder: Path, inputs: Tensors, fixed: set[str]) -> tuple[Verdict, str]:
    command = [RNNC, "verify", "model.onnx", "--data", ".", "--json"]
    for name, value in inputs.items():
        if value.size == 0:  # In a model's declaration, 0 means "any".
            command += ["--shape", f"{name}={','.join(map(str, value.shape))}"]
    for name in sorted(fixed):
        command += ["--const", f"{name}={','.join(map(str, inputs[name].ravel().tolist()))}"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    if done.returncode == 0 and json.loads(done.stdout)["passed"]:
        return Verdict.PASSED, ""
    # The JSON is printed only once the model has been compiled.
    refused = done.returncode == 1 and not done.stdout and "internal error" not in done.stderr
    return Verdict.REFUSED if refused else Verdict.FAULTY, done.stderr


def run_case(case: TestCase) -> Result:
    """Verify a case, with `--const` for the inputs that decide shapes."""
    assert case.model is not None
    with tempfile.TemporaryDirectory() as folder:
        inputs = save_case(case, Path(folder))
        fixed = {name for name, x in inputs.items() if x.dtype.kind == "U"}  # Empty optionals.
        while True:
            verdict, message = verify(Path(folder), inputs, fixed)
            wanted = set(re.findall(r"--const '?([^=\s]+)=", message)) & inputs.keys()
            # An extent that is read at run time cannot be negative.
            if verdict == Verdict.FAULTY and "extent" in message:
                wanted = {name for name, x in inputs.items() if x.dtype == np.int64 and x.size}
            if "the data decides a length" in message:  # A Range of floats.
                wanted = set(inputs)
            if wanted <= fixed:
                break
            fixed |= wanted
    return Result(case.name, next(list_operators(case.model.graph)), verdict, message)


def run_all(families: dict[str, str]) -> list[Result]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(run_case, select_cases(families)))


def summarize_refusals(results: list[Result]) -> str:
    """A refusal of no known kind is quoted, so that it shows in the page."""

    def classify(message: str) -> str:
        reason = message.splitlines()[0].split("error: ", 1)[-1]
        return next((kind for kind, text in REFUSALS.items() if re.search(text, reason)), reason)

    refused = (result for result in results if result.verdict == Verdict.REFUSED)
    return ", ".join(sorted({classify(result.message) for result in refused}))


def render_page(families: dict[str, str], results: list[Result]) -> str:
    """Return the page's own introduction, followed by a table of the results."""

    def count(results: list[Result], verdict: Verdict) -> int:
        return sum(result.verdict == verdict for result in results)

    lines = [
        PAGE.read_text().split(TABLES_MARK)[0] + TABLES_MARK,
        f"rnnc imports {len(families)} operators. ONNX {onnx.__version__} has {len(results)} node "
        "tests that use only these:",
        f"{count(results, Verdict.PASSED)} pass, "
        f"{count(results, Verdict.REFUSED)} are refused and {count(results, Verdict.FAULTY)} fail.",
        "",
        "| Group | Operators | Tests passed | The others need |",
        "|---|---|---|---|",
    ]
    for family, operators in groupby(families, families.get):
        own = [result for result in results if families[result.operator] == family]
        score = f"{count(own, Verdict.PASSED)} of {len(own)}" if own else "no test"
        lines.append(f"| {family} | {', '.join(operators)} | {score} | {summarize_refusals(own)} |")
    return "\n".join(lines) + "\n"


def describe_faults(results: list[Result]) -> list[str]:
    return [f"{r.name}: {r.message}" for r in results if r.verdict == Verdict.FAULTY]


def main() -> int:
    families = read_families()
    results = run_all(families)
    PAGE.write_text(render_page(families, results))
    faults = describe_faults(results)
    print(*faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
