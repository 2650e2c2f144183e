"""The package that find_package(rnnc) loads."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness import RNNC, run
from models import from_text, weights

PREFIX = Path(RNNC).resolve().parents[1]
MAIN = """
#include "net.h"
#include <stdio.h>
int main(void) {
  static char workspace[NET_WORKSPACE_SIZE];
  float x[300] = {1}, y[300];
  net_inputs in = {x};
  net_outputs out = {y};
  rnnc_context context = {workspace, sizeof workspace};
  return net_run(&in, &out, &context) || printf("%g", y[0]) < 0;
}
"""


def save_model(path, factor):
    text = "m (float[300] x) => (float[300] y) { y = Mul(x, w) }"
    from_text(path, text, w=np.arange(1, 301, dtype=np.float32) * factor)
    (path.parent / "w.data").unlink(missing_ok=True)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w.data")


def configure(folder, body, *flags):
    header = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nfind_package(rnnc REQUIRED)\n"
    (folder / "CMakeLists.txt").write_text(header + body)
    (folder / "main.c").write_text(MAIN)
    run("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={PREFIX}", *flags)


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_model_is_compiled_again_when_its_external_data_changes(generator, tmp_path):
    folder = tmp_path / "a project"
    folder.mkdir()
    model = folder / "model.onnx"
    save_model(model, 2)
    body = """
    rnnc_add_model(net MODEL model.onnx FLAGS --unroll 0)
    add_executable(app main.c)
    target_link_libraries(app net)
    """
    configure(folder, body, "-G", generator)

    def build():
        return run("cmake", "--build", folder / "build").stdout, run(folder / "build/app").stdout

    assert build()[1] == "2"
    assert "Compiling the model" not in build()[0]
    before = model.stat()
    save_model(model, 5)
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert build()[1] == "5"


def test_target_follows_the_compilers_flags(tmp_path):
    machines = {
        "-mcpu=cortex-m0": "cortex-m0",
        "-march=armv7-m": "cortex-m3",
        "-mcpu=cortex-m4": "cortex-m4,float-abi=soft",
        "-mcpu=cortex-m4 -mfloat-abi=softfp": "cortex-m4,float-abi=softfp",
        "-mcpu=cortex-m7 -mfloat-abi=hard -mfpu=fpv5-sp-d16 -flto": "cortex-m7,-fp64",
        "-mcpu=cortex-m33+nodsp -mfloat-abi=hard": "cortex-m33,-dsp",
        "-mcpu=cortex-m55 -mfloat-abi=hard": "cortex-m55",
        "-mcpu=cortex-m55+nomve -mfloat-abi=hard": "cortex-m55,-mve",
        "-mcpu=cortex-a7 -mfloat-abi=hard": "armv7a-none-eabihf,fpu=neon",
    }
    save_model(tmp_path / "net.onnx", 1)
    # Compiling main.c shows that the header's own guards agree.
    body = "".join(
        f"""
        add_library(app{index} main.c)
        rnnc_add_model(app{index} MODEL net.onnx)
        target_compile_options(app{index} PRIVATE {flags})"""
        for index, flags in enumerate(machines)
    )
    cross = ["-DCMAKE_SYSTEM_NAME=Generic", "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY"]
    configure(tmp_path, body, "-GNinja", "-DCMAKE_C_COMPILER=arm-none-eabi-gcc", *cross)
    run("cmake", "--build", tmp_path / "build", "-j1")
    manifests = sorted((tmp_path / "build/rnnc").glob("*/net.json"))
    assert [json.loads(m.read_text())["target"]["name"] for m in manifests] == [*machines.values()]


# These stand in for the two build systems, and have only what rnnc_add_model reads. An ESP32's GCC
# differs from Debian's in two macros.
ESP32_GCC = ["xtensa-lx106-elf-gcc", "-U__XTENSA_CALL0_ABI__ -U__XTENSA_SOFT_FLOAT__"]
ESP_IDF = """
set(ESP_PLATFORM 1)
function(idf_build_get_property variable property)
  set(${{variable}} ${{PROPERTY_${{property}}}} PARENT_SCOPE)
endfunction()
set(PROPERTY_IDF_TARGET {chip})
string(APPEND CMAKE_C_FLAGS " {flags} -ffreestanding")
add_library(app user.c)
rnnc_add_model(app MODEL net.onnx)
"""
ZEPHYR = """
set(CONFIG_SOC {chip})
add_library(zephyr_interface INTERFACE)
target_compile_options(zephyr_interface INTERFACE {flags} -ffreestanding)
add_library(app user.c)
rnnc_add_model(net MODEL net.onnx)
target_link_libraries(app zephyr_interface net)
"""


def build_firmware(folder, body, compiler, status=0):
    save_model(folder / "net.onnx", 1)
    (folder / "user.c").write_text('#include "net.h"\n')
    cross = ["-DCMAKE_SYSTEM_NAME=Generic", "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY"]
    configure(folder, body, "-GNinja", f"-DCMAKE_C_COMPILER={compiler}", *cross)
    return run("cmake", "--build", folder / "build", "-j1", status=status).stdout


@pytest.mark.parametrize(
    ("system", "chip", "compiler", "flags", "target"),
    [
        (ESP_IDF, "esp32s3", *ESP32_GCC, "esp32s3"),
        (ZEPHYR, "esp32", *ESP32_GCC, "esp32"),
        (
            ESP_IDF,
            "esp32c3",
            "riscv64-unknown-elf-gcc",
            "-march=rv32imc_zicsr -mabi=ilp32",
            "riscv32-none-elf,+m,+c,-f,-d",
        ),
        (
            ESP_IDF,
            "esp32p4",
            "riscv64-unknown-elf-gcc",
            "-march=rv32imafc_zicsr -mabi=ilp32f",
            "riscv32-none-elf,+m,+c,+f,-d",
        ),
        (ZEPHYR, "nrf52840", "arm-none-eabi-gcc", "-mcpu=cortex-m4 -mfloat-abi=hard", "cortex-m4"),
        (
            ZEPHYR,
            "other",
            "clang-22",
            "--target=riscv64-none-elf -march=rv64gcv_zvl256b",
            "riscv64-none-elf,+m,+c,+f,+d,+v,+zvl256b",
        ),
    ],
    ids=["idf-s3", "zephyr-esp32", "idf-c3", "idf-p4", "zephyr-m4", "zephyr-vectors"],
)
def test_target_follows_esp_idf_and_zephyr(system, chip, compiler, flags, target, tmp_path):
    build_firmware(tmp_path, system.format(chip=chip, flags=flags), compiler)
    (manifest,) = (tmp_path / "build/rnnc").glob("*/net.json")
    assert json.loads(manifest.read_text())["target"]["name"] == target


def test_another_xtensa_is_not_taken_for_an_esp32(tmp_path):
    body = ZEPHYR.format(chip="mimx8ml8", flags=ESP32_GCC[1])
    assert "which Xtensa core" in build_firmware(tmp_path, body, ESP32_GCC[0], status=1)


def test_target_follows_apples_platform(tmp_path):
    machines = {
        "x86_64-apple-macos10.13": "macos-x86-64,cpu=x86-64",
        "arm64-apple-ios15-simulator": "aarch64-apple-ios-simulator,+dotprod",
        "arm64-apple-tvos15": "aarch64-apple-tvos",
    }
    save_model(tmp_path / "net.onnx", 1)
    body = "".join(
        f"""
        add_library(app{index} OBJECT main.c)
        rnnc_add_model(app{index} MODEL net.onnx)
        target_compile_options(app{index} PRIVATE --target={triple})"""
        for index, triple in enumerate(machines)
    )
    configure(tmp_path, body, "-GNinja", "-DCMAKE_C_COMPILER=clang-22")
    models = [f"app{index}_net_compile" for index in range(len(machines))]
    run("cmake", "--build", tmp_path / "build", "-j1", "--target", *models)
    manifests = sorted((tmp_path / "build/rnnc").glob("*/net.json"))
    assert [json.loads(m.read_text())["target"]["name"] for m in manifests] == [*machines.values()]


def test_every_file_is_an_output_of_the_rule(tmp_path):
    save_model(tmp_path / "net.onnx", 1)
    body = """
    rnnc_add_model(web MODEL net.onnx TARGET wasm32 FLAGS --external-weights)
    rnnc_add_model(host MODEL net.onnx TARGET x86-64 FLAGS --shared)
    get_target_property(web web RNNC_OUTPUT_DIRECTORY)
    get_target_property(host host RNNC_OUTPUT_DIRECTORY)
    add_custom_target(files ALL DEPENDS
      ${web}/web.weights ${web}/web.wasm ${web}/web.mjs ${web}/web.d.mts ${host}/libhost.so)
    """
    configure(tmp_path, body, "-GNinja")
    build = ["cmake", "--build", tmp_path / "build", "-j1"]
    run(*build)
    assert "Compiling the model" not in run(*build).stdout
    (tmp_path / "build/rnnc/web/web.weights").unlink()
    assert "Compiling the model web" in run(*build).stdout


def test_names_and_paths_stay_text(tmp_path):
    folder, name = tmp_path / "mod\u00e8les 1", 'a;b "${c}" [d]'
    folder.mkdir()
    save_model(folder / "m.onnx", 1)
    model = onnx.load(folder / "m.onnx")
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    onnx.save(model, folder / "\u6a21\u578b.onnx")
    body = f"""
    add_library(app INTERFACE)
    rnnc_add_model(app MODEL \u6a21\u578b.onnx TARGET x86-64 FLAGS --rename [=[{name}=plain]=])
    """
    configure(folder, body, "-GNinja")
    build = ["cmake", "--build", folder / "build", "--target", "app_model_compile"]
    run(*build)
    assert "*plain;" in (folder / "build/rnnc/app_model/model.h").read_text()
    assert "Compiling the model" not in run(*build).stdout


def test_model_of_another_format(tmp_path):
    layer = {"type": "dense", "shape": [None, 1], "weights": [[[3]], [4]]}
    (tmp_path / "net.json").write_text(json.dumps({"in_shape": [None, 1], "layers": [layer]}))
    body = """
    add_executable(app main.c)
    rnnc_add_model(app MODEL net.json FLAGS --dim time=300)
    """
    configure(tmp_path, body)
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/app").stdout == "7"


def test_flags_can_name_a_layer_with_spaces_and_quotes(tmp_path):
    text = "m (float[300] x) => (float[300] y) { y = MatMul(x, w) }"
    from_text(tmp_path / "model.onnx", text, w=weights(300, 300))
    flags = "--weights int8 --weights \"MatMul for 'y'=f16\""
    configure(tmp_path, f"rnnc_add_model(net MODEL model.onnx FLAGS {flags})")
    run("cmake", "--build", tmp_path / "build", "--target", "net_compile")
    manifest = json.loads((tmp_path / "build/rnnc/net/net.json").read_text())
    assert manifest["layer_weights"] == {"MatMul for 'y'": "f16"}
