"""Runs the examples of one page of the documentation, in order, in the current folder.

The folder is a scratch copy of the checkout, and `rnnc` is on the PATH and importable. The folder,
exported variables and Python's names carry over from block to block. To run one page:

  .venv/bin/pytest test/docs -k streaming

A block's language says what happens to it:

  sh, python                It runs, and must succeed.
  console                   Each `$` command runs, and must print the lines below it. `...` stands
                            for any text, or alone on a line for any lines.
  json, mlir, text, none    It is only shown.

A comment on the line before a block overrides that. Other languages need one of the first two:

  <!-- example: COMMAND -->    The block is saved as $EXAMPLE, and COMMAND runs.
  <!-- not run: REASON -->     For what CI does anyway, or what needs other hardware.
  <!-- setup: COMMAND -->      Needs no block. COMMAND runs, as to make a file that the page uses.

helpers.sh has functions for those commands. $ROOT is the real checkout, and $BUILD its build.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HELPERS = Path(__file__).with_name("helpers.sh")
# These show a synopsis, a file's contents or the compiler's output.
DISPLAYS = {"", "json", "mlir", "text"}
PIECE = re.compile(
    r"^<!-- setup:(?P<setup>.*?)-->"
    r"|^(?:<!-- (?P<kind>example|not run):(?P<note>(?:(?!-->).)*)-->\n+)?"
    r"(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^ *```",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Block:
    line: int
    language: str
    text: str
    command: str | None = None
    excuse: str | None = None


def read_blocks(page: Path) -> Iterator[Block]:
    source = page.read_text()
    for piece in PIECE.finditer(source):
        line = source.count("\n", 0, piece.start("setup" if piece["setup"] else "text")) + 1
        if piece["setup"]:
            yield Block(line, "sh", piece["setup"])
            continue
        text = re.sub(f"^{piece['indent']}", "", piece["text"], flags=re.MULTILINE)
        notes = {piece["kind"]: piece["note"]}
        yield Block(line, piece["language"], text, notes.get("example"), notes.get("not run"))


def run_shell(script: str) -> str:
    """Returns the output. The folder and the exported variables carry over to later blocks."""
    with tempfile.NamedTemporaryFile() as dump:
        # Alone, -e lets a failure on the left of && pass.
        checked = f"source {HELPERS}\n{script}\n(($? == 0))\nenv -0 >{dump.name}"
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", checked],
            env=os.environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, f"status {done.returncode} from:\n{script}\n{done.stdout}"
        os.environ.update(re.findall(r"([^=\0]+)=([^\0]*)", dump.read().decode()))
    os.chdir(os.environ["PWD"])
    return done.stdout


def run_console(text: str) -> None:
    for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
        # A page may show a refusal.
        output = run_shell(f"! {command}" if ": error: " in shown else command)
        pattern = "".join(
            r"(?:.*\n)*?" if line == "..." else re.escape(line).replace(r"\.\.\.", ".*") + r" *\n"
            for line in shown.splitlines()
        )
        assert not shown or re.fullmatch(pattern, output), f"{command} printed:\n{output}"


def run_page(page: Path) -> None:
    namespace: dict[str, Any] = {"__name__": "__main__"}
    for block in read_blocks(page):
        print(f"{page}:{block.line}", flush=True)
        if block.excuse or (block.language in DISPLAYS and not block.command):
            continue
        if block.command:
            os.environ["EXAMPLE"] = os.path.abspath(f"example_{block.line}.{block.language}")
            Path(os.environ["EXAMPLE"]).write_text(block.text)
            run_shell(block.command)
        elif block.language == "sh":
            run_shell(block.text)
        elif block.language == "console":
            run_console(block.text)
        elif block.language == "python":
            exec(compile("\n" * (block.line - 1) + block.text, page, "exec"), namespace)
        else:
            raise AssertionError(f"say how to run this {block.language}: <!-- example: COMMAND -->")


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
