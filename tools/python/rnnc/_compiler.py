"""Runs the rnnc command. The compiler stays out of this process, and so do its memory and LLVM."""

import functools
import json
import os
import re
import subprocess
import tempfile
from itertools import chain
from pathlib import Path

from rnnc import _native
from rnnc._errors import CompileError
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


def _run(*words: str, folder: str | None = None) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        [find_compiler(), *words],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode < 0:
        raise CompileError(f"the compiler was ended by signal {-done.returncode}\n{done.stderr}")
    if done.returncode:
        raise CompileError(done.stderr.rstrip())
    return done


@functools.cache
def runs_in_process(target: str) -> bool:
    if target == "native":
        return True
    (row,) = json.loads(_run("targets", "--json", "--", target).stdout)
    return bool(row["loads_here"])


def compile_to(folder: str | os.PathLike[str], source: Source, flags: Flags) -> list[str]:
    """Writes the library to the folder, and returns the compiler's warnings."""
    words = ["compile", "-o", os.path.abspath(folder), *chain(*flags.values())]
    with tempfile.TemporaryDirectory(prefix="rnnc-") as scratch:
        done = _run(*words, "--", source.write(Path(scratch)), folder=scratch)
    return re.findall(r"^\S.*: warning: .*(?:\n  note: .*)*", done.stderr, re.MULTILINE)
