"""Runs the rnnc command. The compiler stays out of this process, and so do its memory and LLVM."""

import functools
import json
import os
import re
import subprocess
from itertools import chain
from pathlib import Path
from typing import Any

from rnnc import _native
from rnnc._advice import add_keywords
from rnnc._errors import CompileError
from rnnc._forks import delaying_forks, temporary_folder
from rnnc._options import Flags, get_value
from rnnc._source import Source

SHARED: Flags = {"shared": ("--shared",)}


@functools.cache
def find_compiler() -> Path:
    """The bin/rnnc that was installed with this package, whatever the PATH holds."""
    package = Path(_native.__file__).absolute().parent  # Even in an editable install.
    # As far up as from PREFIX/lib/pythonX.Y/site-packages/rnnc.
    for prefix in package.parents[:4]:
        if (prefix / "bin/rnnc").is_file():
            return prefix / "bin/rnnc"
    raise CompileError(f"no bin/rnnc was installed with {package}; install it again")


def _run(*words: str, folder: Path | None = None) -> tuple[str, str]:
    """Returns the command's output and its messages."""
    # While the command starts, this process holds the writing ends of its pipes. A child that was
    # forked just then would keep them open, and this thread would wait until that child ends.
    with delaying_forks:
        process = subprocess.Popen(
            [find_compiler(), *words],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
    with process:
        try:
            output, messages = process.communicate()
        finally:
            process.kill()  # It is still running after a KeyboardInterrupt.
    if process.returncode < 0:
        raise CompileError(f"the compiler was ended by signal {-process.returncode}\n{messages}")
    if process.returncode:
        raise CompileError(messages.rstrip())
    return output, messages


@functools.cache
def _describe_target(target: str) -> dict[str, Any]:
    (row,) = json.loads(_run("targets", "--json", "--", target)[0])
    return dict(row)


def runs_in_process(flags: Flags) -> bool:
    target = get_value(flags, "target", "native")
    return target == "native" or bool(_describe_target(target)["loads_here"])


def _is_linux_cpu(flags: Flags) -> bool:
    target = get_value(flags, "target", "native")
    # A GPU's triple is that of its host.
    return not target.startswith("sm_") and "-linux" in _describe_target(target)["triple"]


def compile_to(folder: str | os.PathLike[str], source: Source, flags: Flags) -> list[str]:
    """Writes the library to the folder, and returns the compiler's warnings."""
    words = ["compile", "-o", os.path.abspath(folder), *chain(*flags.values())]
    with temporary_folder() as scratch:
        try:
            _, messages = _run(*words, "--", source.write(scratch), folder=scratch)
        except CompileError as error:
            raise CompileError(add_keywords(str(error), flags)) from None
    warnings = re.findall(r"^\S.*: warning: .*(?:\n  note: .*)*", messages, re.MULTILINE)
    return [add_keywords(warning, flags) for warning in warnings]


def save_to(folder: str | os.PathLike[str], source: Source, flags: Flags) -> list[str]:
    """As `compile_to`, with a shared library if the target allows one and the flags do not say."""
    if "shared" not in flags and _is_linux_cpu(flags):
        try:
            return compile_to(folder, source, flags | SHARED)
        except CompileError as error:
            # Some code needs a C compiler's routines, and only compiling it shows that.
            if "leave out --shared" not in str(error):
                raise
    return compile_to(folder, source, flags)
