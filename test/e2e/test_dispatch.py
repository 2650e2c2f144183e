"""--dispatch: several levels of x86-64 in one archive."""

import numpy as np
import pytest

from harness import CC, ROOT, Library, Status, rnnc, run
from models import Layer

LAYER = Layer("LSTM", 9, 1, 20, 40, {"B"}, {"y"})


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dispatch")
    return Library(LAYER.save(folder / "model.onnx"), folder, "--dispatch", "x86-64-v4,x86-64-v3")


@pytest.mark.parametrize(("level", "target"), [(1, "x86-64"), (2, "x86-64"), (3, "x86-64-v3")])
def test_each_level_gives_the_bits_of_its_own_target(library, tmp_path, runnable, level, target):
    inputs = LAYER.make_inputs()
    alone = Library(library.model, tmp_path, "--target", runnable(target))(inputs)
    call = library.prepare(inputs)
    call.cpu_level = level
    assert call.invoke() == Status.OK
    np.testing.assert_array_equal(call.outputs["y"], alone["y"])


@pytest.mark.parametrize(
    ("cpu", "level"), [("qemu64", 1), ("Nehalem", 2), ("SandyBridge", 2), ("Haswell", 3)]
)
def test_an_emulated_processor_gets_code_that_it_can_run(library, tmp_path, cpu, level):
    source = ROOT / "test/e2e/programs/cpu_level.c"
    run(CC, "-I", library.folder, source, library.archive, "-o", tmp_path / "program")
    assert run("qemu-x86_64", "-cpu", cpu, tmp_path / "program").stdout == f"{level}\n"


def test_the_archive_holds_every_level(library):
    assert library.manifest["dispatch"] == ["x86-64", "x86-64-v3", "x86-64-v4"]
    assert library.manifest["bytes"]["workspace"] == library.function("workspace_size")(None)
    code = rnnc("compile", library.model, "--dispatch", "x86-64-v4", "--emit", "asm").stdout
    assert "%zmm" in code
    assert "\tmulps" in code


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--dispatch", "znver3"], "'znver3' is no level of x86-64"),
        (["--dispatch", ""], "'' is no level of x86-64"),
        (["--dispatch", "x86-64-v3", "--target", "aarch64"], "cannot be aarch64"),
        (["--dispatch", "x86-64", "--target", "x86-64-v3"], "x86-64 is below the target"),
    ],
)
def test_refusals(library, flags, message):
    assert message in rnnc("compile", library.model, *flags, status=2).stderr
