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
IS_MANYLINUX = any(ROOT.glob("dist/rnnc-*manylinux*.whl"))
# Until 2.34, glibc kept threads and dlopen apart.
SYSTEM = {"libc", "libgcc_s", "libm", *["libdl", "libpthread"] * IS_MANYLINUX}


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
    assert {x for x in needed if x.startswith("lib")} <= SYSTEM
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
    assert {x for x in foreign if x.startswith("lib")} <= {*SYSTEM, "libmvec"}
    assert (tmp_path / "out/clean.wav").exists()


@pytest.mark.skipif(not IS_MANYLINUX, reason="the wheel is for this machine's glibc")
def test_the_command_runs_on_glibc_2_28(wheel_prefix, tmp_path):
    old = ROOT / ".manylinux/x86_64-conda-linux-gnu/sysroot/lib64"
    loader = [old / "ld-2.28.so", "--library-path", f"{old}:{ROOT / '.manylinux/lib'}"]
    run(*loader, wheel_prefix / "bin/rnnc", "verify", MODEL, *STATE, cwd=tmp_path)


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
    bare = {"cwd": tmp_path, "env": {"PATH": "", "HOME": str(tmp_path)}}
    version = run(wheel_prefix / "bin/python", "-c", script, **bare).stdout
    printed = run(wheel_prefix / "bin/python", "-m", "rnnc", "--version", **bare).stdout
    assert printed.startswith(f"rnnc {version} ")
    assert list(wheel_prefix.glob("lib/*/site-packages/rnnc/py.typed"))
    assert len(list(tmp_path.glob(".cache/rnnc/*"))) == 1


SERVICE = """
import sys, numpy, rnnc
def refuse_processes(event, _):
    assert not event.startswith(("subprocess", "os.exec", "os.fork", "os.posix_spawn")), event
sys.addaudithook(refuse_processes)
model = rnnc.load("saved")
batch = model.batch()
for sensor in range(1000):
    batch.add(sensor)
tones = numpy.sin(numpy.outer(numpy.arange(100), numpy.linspace(0.15, 0.5, 1000)))
for step, samples in enumerate(tones):
    if step == 70:
        saved = {sensor: stream.save() for sensor, stream in batch.items()}
        batch = rnnc.load("saved").batch()
        for sensor, state in saved.items():
            batch.add(sensor, state)
    (clean,) = batch.run(None, {"noisy": samples.reshape(-1, 1, 1, 1)})
    assert step < 50 or numpy.abs(clean.ravel() - samples).max() < 0.4
"""


@pytest.mark.parametrize("flags", [[], ["--step-batch", "--external-weights"]])
def test_a_saved_model_serves_a_thousand_streams(wheel_prefix, flags, tmp_path):
    bare = {"cwd": tmp_path, "env": {"PATH": "", "HOME": str(tmp_path)}}
    compile_model = [wheel_prefix / "bin/rnnc", "compile", MODEL, *STATE, *flags]
    run(*compile_model, "--shared", "-o", "saved", **bare)
    run(wheel_prefix / "bin/python", "-c", SERVICE, **bare)


SHARING_THREADS = f"""
import sys, numpy, rnnc
from concurrent.futures import ThreadPoolExecutor
model = rnnc.compile({str(MODEL)!r}, state={{"h": "next_h", "c": "next_c"}})
def follow(_):
    stream, tone = model.stream(), numpy.sin(0.3 * numpy.arange(20000, dtype="f"))
    return [stream.run(None, {{"noisy": x}})[0].item() for x in tone.reshape(-1, 1, 1, 1)]
with ThreadPoolExecutor(4) as threads:
    assert list(threads.map(follow, range(8))) == [follow(0)] * 8
assert not sys._is_gil_enabled()
"""


@pytest.mark.skipif(not IS_MANYLINUX, reason="that environment brings the Python")
def test_threads_share_a_model_without_the_gil(wheel_prefix, tmp_path):
    """The wheel's own package and command, with the native module compiled for this Python."""
    environment = ROOT / ".manylinux"
    (package,) = wheel_prefix.glob("lib/*/site-packages/rnnc")
    shutil.copytree(package, tmp_path / "rnnc", ignore=shutil.ignore_patterns("*.so"))
    (tmp_path / "bin").symlink_to(wheel_prefix / "bin")
    (headers,) = environment.glob("include/python3.*t")
    flags = ["-shared", "-fPIC", "-I", ROOT, "-I", headers, '-DRNNC_VERSION="VERSION"']
    sources = ROOT.glob("tools/python/native/*.c")
    run(CC, *flags, *sources, "-o", tmp_path / "rnnc/_native.so")
    run(environment / "bin/python", "-c", SHARING_THREADS, cwd=tmp_path)


def test_a_build_from_source_says_what_to_install(tmp_path):
    # CMake then finds no header, as on a machine without the packages.
    hide = {"CMAKE_FIND_ROOT_PATH": tmp_path, "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE": "ONLY"}
    settings = [f"--config-settings=cmake.define.{key}={value}" for key, value in hide.items()]
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation"]
    message = run(*pip, *settings, ROOT, cwd=tmp_path, status=1).stderr
    assert "sudo apt install liblld-22-dev libmlir-22-dev llvm-22-dev libonnx-dev" in message
