"""Runs the rnnc command. The compiler stays out of this process, and so do its memory and LLVM."""

import functools
import json
import os
import re
import subprocess
from itertools import chain
from pathlib import Path

from rnnc import _native
from rnnc._errors import CompileError
from rnnc._forks import delaying_forks, temporary_folder
from rnnc._options import Flags
from rnnc._source import Source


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
def runs_in_process(target: str) -> bool:
    if target == "native":
        return True
    (row,) = json.loads(_run("targets", "--json", "--", target)[0])
    return bool(row["loads_here"])


def compile_to(folder: str | os.PathLike[str], source: Source, flags: Flags) -> list[str]:
    """Writes the library to the folder, and returns the compiler's warnings."""
    words = ["compile", "-o", os.path.abspath(folder), *chain(*flags.values())]
    with temporary_folder() as scratch:
        _, messages = _run(*words, "--", source.write(scratch), folder=scratch)
    return re.findall(r"^\S.*: warning: .*(?:\n  note: .*)*", messages, re.MULTILINE)
