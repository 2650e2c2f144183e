"""What from_torch and from_keras have in common."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rnnc._errors import ExportError
from rnnc._feeds import Array
from rnnc._options import Flags

# The check is of the export. These options leave its numbers, and its whole sequences, as they are.
_CHECKED_OPTIONS = ("shape", "dim", "const", "state", "name", "unroll", "no_fuse", "threads")


def select_checked_flags(flags: Flags) -> Flags:
    checked = {key: words for key, words in flags.items() if key in _CHECKED_OPTIONS}
    if flags.get("stream"):
        checked["dim"] = tuple(x for x in flags.get("dim", ()) if not x.startswith("--dim=steps="))
        checked.pop("state", None)
    return checked


def check_names(names: Sequence[str], option: str, owner: str, defaults: list[str]) -> None:
    """`owner` says what has the tensors, as in "the module returns"."""

    def count(size: int, noun: str) -> str:
        return f"{size} {noun}{'s' * (size != 1)}"

    if isinstance(names, str):
        raise ExportError(f"{option} is a list of names, as in [{names!r}]")
    if len(names) != len(defaults):
        raise ExportError(
            f"{option}: {owner} {count(len(defaults), 'tensor')}, and you gave "
            f"{count(len(names), 'name')}\n  note: without {option}, the names are {defaults}"
        )
    if len(set(names)) != len(names):
        raise ExportError(f"{option} needs a different name for each of {defaults}")


def encode_sample_rate(rate: Any) -> bytes:
    """Bytes that state the rate when they are added to an ONNX file, as protobuf merges them."""
    import onnx

    if isinstance(rate, str) or not 0 <= rate <= 10**9 or rate % 1:
        raise ExportError(f"sample_rate must be a whole number of samples a second, not {rate!r}")
    entry = onnx.StringStringEntryProto(key="sample_rate", value=str(int(rate)))
    return bytes(onnx.ModelProto(metadata_props=[entry] if rate else []).SerializeToString())


def keep_refused(export: bytes, path: str | os.PathLike[str] | None, what: str) -> str:
    """Writes an export that the compiler refuses, and returns a note that says where it is."""
    try:
        if path is None:
            handle, path = tempfile.mkstemp(prefix="rnnc-", suffix=".onnx")
            os.close(handle)
        Path(path).write_bytes(export)
    except OSError as error:
        return f"\n  note: {what} could not be kept: {error}"
    return f"\n  note: {what} is kept in {os.fspath(path)}"


def get_scale(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=1))


def describe_difference(
    actual: Array | None, expected: Array, tolerance: float | None, slack: float = 0
) -> str:
    if actual is None:
        return " is missing"
    if actual.shape != expected.shape:
        return f" has shape {list(actual.shape)}, but should have {list(expected.shape)}"
    if slack == np.inf:
        return ""
    if expected.dtype.kind == "f":
        if tolerance is None:
            tolerance = 5e-3 if expected.dtype == np.float16 else 1e-4
        bound = tolerance * get_scale(expected)
        wrong = ~np.isclose(actual, expected, rtol=0, atol=max(bound, slack), equal_nan=True)
    else:
        wrong = np.abs(actual.astype(float) - expected) > slack if slack else actual != expected
    if not wrong.any():
        return ""
    with np.errstate(invalid="ignore"):
        errors = np.where(wrong, np.abs(actual.astype(float) - expected), -1)
    worst = tuple(map(int, np.unravel_index(np.argmax(errors), expected.shape)))
    return f"{list(worst)} is {actual[worst]:g}, but should be {expected[worst]:g}"
