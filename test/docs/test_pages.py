import os
import shutil
import sys
from pathlib import Path

import pytest
from page_runner import run_page

from harness import RNNC, ROOT, run

BUILD = Path(RNNC).absolute().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page(page, tmp_path):
    # Enough of a checkout to work in, which leaves the real one clean.
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for name in ("test", "tools"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").mkdir()
    for name in ("bin", "test"):
        (tmp_path / "build" / name).symlink_to(BUILD / name)
    environment = os.environ | {
        "PATH": os.pathsep.join(
            [f"{BUILD}/bin", str(Path(sys.executable).parent), os.environ["PATH"]]
        ),
        "PYTHONPATH": os.pathsep.join([f"{BUILD}/python", f"{ROOT}/test", f"{ROOT}/test/e2e"]),
        "BUILD": str(BUILD),
        "ROOT": str(ROOT),
    }
    run(
        sys.executable,
        Path(__file__).with_name("page_runner.py"),
        page,
        cwd=tmp_path,
        env=environment,
    )


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nfalse && true\n```",
        "```sh\nfalse\ntrue\n```",
        "```console\n$ echo one\ntwo\n```",
        "```python\nassert False\n```",
        "```c\nint x;\n```",
        "<!-- example: grep float $EXAMPLE -->\n```c\nint x;\n```",
        "<!-- example: quotes CMakeLists.txt -->\n```c\n...\nint x;\n```",
    ],
)
def test_a_broken_example_fails(text, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | {"ROOT": str(ROOT)})
    monkeypatch.chdir(tmp_path)
    Path("page.md").write_text(text)
    with pytest.raises(AssertionError):
        run_page(Path("page.md"))
