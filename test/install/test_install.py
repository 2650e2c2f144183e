"""The ways to install rnnc, tried outside the checkout. `tools/dev wheel` runs these."""

import os
import re
import shutil
import sys
import wave
from pathlib import Path

import pytest

from harness import CC, RNNC, ROOT, run

BUILD = Path(RNNC).absolute().parents[1]
MODEL = ROOT / "examples/denoise/denoise.onnx"
STATE = ["--state", "h=next_h", "--state", "c=next_c"]


@pytest.fixture(scope="module")
def wheel_prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("a fresh environment")
    (wheel,) = ROOT.glob("dist/rnnc-*.whl")
    run(sys.executable, "-m", "venv", prefix)
    run(prefix / "bin/python", "-m", "pip", "install", "--no-compile", wheel)
    return prefix


@pytest.fixture(scope="module")
def cmake_prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", prefix)
    return prefix


@pytest.fixture(scope="module")
def cpack_prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    (archive,) = folder.glob("rnnc-*.tar.gz")
    run("cmake", "-E", "tar", "xf", archive, cwd=folder)
    return folder / archive.name.removesuffix(".tar.gz")


@pytest.fixture(params=["wheel", "cmake", "cpack"])
def prefix(request):
    return request.getfixturevalue(f"{request.param}_prefix")


def test_the_command_needs_nothing_else(prefix, tmp_path):
    command = prefix / "bin/rnnc"
    needed = {line.split()[0].split(".so")[0] for line in run("ldd", command).stdout.splitlines()}
    assert {x for x in needed if x.startswith("lib")} <= {"libc", "libgcc_s", "libm"}
    assert "Apache License" in (prefix / "share/doc/rnnc/LICENSE").read_text()
    bare = {"cwd": tmp_path, "env": {"PATH": ""}}
    run(command, "verify", MODEL, *STATE, **bare)
    for target in ("native", "aarch64", "cortex-m4"):
        run(command, "compile", MODEL, "--target", target, "-o", target, **bare)


def test_wav_files_need_no_library_of_the_system(prefix, tmp_path):
    with wave.open(str(tmp_path / "x.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(range(64)))
    command = [prefix / "bin/rnnc", "run", MODEL, *STATE, "--input", "x.wav", "-o", "out"]
    log = run(*command, cwd=tmp_path, env={"LD_DEBUG": "libs"}).stderr
    loaded = [Path(path).resolve() for path in re.findall("calling init: (.*)", log)]
    foreign = {path.name.split(".so")[0] for path in loaded if not path.is_relative_to(prefix)}
    assert {x for x in foreign if x.startswith("lib")} <= {"libc", "libgcc_s", "libm", "libmvec"}
    assert (tmp_path / "out/clean.wav").exists()


def test_the_cmake_package_builds_a_program(prefix, tmp_path):
    for name in ("denoise.onnx", "main.c"):
        shutil.copy(MODEL.with_name(name), tmp_path)
    (tmp_path / "CMakeLists.txt").write_text("""
cmake_minimum_required(VERSION 3.25)
project(app C)
find_package(rnnc REQUIRED)
rnnc_add_model(denoise MODEL denoise.onnx FLAGS --state h=next_h --state c=next_c)
add_executable(app main.c)
target_link_libraries(app denoise m)
""")
    environment = os.environ | {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "CC": CC}
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", env=environment)
    assert str(prefix) in (tmp_path / "build/CMakeCache.txt").read_text()
    run("cmake", "--build", tmp_path / "build")
    run(tmp_path / "build/app")


def test_the_module_needs_only_numpy(wheel_prefix, tmp_path):
    script = f"""
import importlib.metadata, pickle, numpy, rnnc
assert rnnc.__version__ == importlib.metadata.version("rnnc")
model = rnnc.compile({str(MODEL)!r}, state={{"h": "next_h", "c": "next_c"}})
stream = pickle.loads(pickle.dumps(model)).stream()
tone = numpy.sin(0.3 * numpy.arange(100))
clean = [stream.run(None, {{"noisy": [[[x]]]}})[0].item() for x in tone]
assert numpy.abs(clean - tone)[50:].max() < 0.3
print(rnnc.__version__, end="")"""
    bare = {"cwd": tmp_path, "env": {"PATH": ""}}
    version = run(wheel_prefix / "bin/python", "-c", script, **bare).stdout
    printed = run(wheel_prefix / "bin/python", "-m", "rnnc", "--version", **bare).stdout
    assert printed.startswith(f"rnnc {version} ")
    assert list(wheel_prefix.glob("lib/*/site-packages/rnnc/py.typed"))


def test_a_build_from_source_says_what_to_install(tmp_path):
    # CMake then finds no header, as on a machine without the packages.
    hide = {"CMAKE_FIND_ROOT_PATH": tmp_path, "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE": "ONLY"}
    settings = [f"--config-settings=cmake.define.{key}={value}" for key, value in hide.items()]
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation"]
    message = run(*pip, *settings, ROOT, cwd=tmp_path, status=1).stderr
    assert "sudo apt install liblld-22-dev libmlir-22-dev llvm-22-dev libonnx-dev" in message
