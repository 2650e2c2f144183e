"""What each machine's ABI asks of an archive, beyond the right numbers."""

import re

import pytest

from harness import Library, rnnc, run
from models import Layer, from_text


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Layer("GRU", 3, 1, 7, 13).save(tmp_path_factory.mktemp("model") / "m.onnx")


def disassemble(library):
    return run("llvm-objdump-22", "-d", "--no-show-raw-insn", library.archive).stdout


@pytest.mark.parametrize("machine", ["x86-64", "aarch64"])
@pytest.mark.parametrize("flags", ["{} --threads 2", "sm_80,host={}"])
def test_archive_keeps_a_programs_branch_protection_on(machine, flags, model, tmp_path):
    library = Library(model, tmp_path, "--target", *flags.format(machine).split())
    reports = ["cet"] if machine == "x86-64" else ["bti", "gcs"]
    link = ["-shared", "--whole-archive", library.archive, "-o", tmp_path / "net.so"]
    run("ld.lld-22", *link, *(f"-z{report}-report=error" for report in reports))
    code = disassemble(library)
    landings = re.findall(r"(?m)^\w+ <(?:net|rnnc)_\w+>:\n.*:\s+(\w+)", code)
    assert landings
    assert set(landings) <= {"endbr64", "bti", "paciasp"}
    assert not re.search(r"\b[xw]18\b", code)


def test_cortex_m85_can_be_called_with_bti_enforced(model, tmp_path):
    code = disassemble(Library(model, tmp_path, "--target", "cortex-m85"))
    assert re.search(r"<net_run\w*>:\n.*\sbti", code)


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_firmware_makes_no_unaligned_access(target, tmp_path):
    # The guest in QEMU traps them, and so does much firmware.
    model = tmp_path / "m.onnx"
    text = "m (uint8[7, 3] x) => (uint8[7, 6] y) { y = Concat<axis = 1>(x, x) }"
    rnnc("verify", from_text(model, text), "--target", target, "--trials", 1)
    archive = Library(model, tmp_path, "--target", target).archive
    attributes = run("llvm-readelf-22", "-A", archive).stdout
    assert re.search(r"CPU_unaligned_access\s+Description: Not Permitted", attributes)


@pytest.mark.parametrize("core", ["cortex-m0plus", "cortex-m4,float-abi=soft"])
def test_r9_can_be_left_to_the_program(core, model, tmp_path):
    clang = ["clang-22", "--target=arm-none-eabi", f"-mcpu={core.split(',')[0]}", "-frwpi"]
    for option, uses in (("", True), (",+reserve-r9", False)):
        library = Library(model, tmp_path, "--target", core + option, "--weights", "int8")
        assert bool(re.search(r"\br9\b", disassemble(library))) == uses
        check = ["-mfloat-abi=soft", "-ffreestanding", "-fsyntax-only", "-xc", library.header]
        assert (",+reserve-r9" in run(*clang, *check, status=int(uses)).stderr) == uses


def test_pool_is_for_as_old_a_mac_as_the_model(model, tmp_path):
    archive = Library(model, tmp_path, "--target", "macos-x86-64", "--threads", "2").archive
    link = ["-arch", "x86_64", "-platform_version", "macos", "10.13", "10.13", "-fatal_warnings"]
    link += ["-dylib", "-undefined", "dynamic_lookup", "-all_load"]
    run("ld64.lld-22", *link, archive, "-o", tmp_path / "net.dylib")


@pytest.mark.parametrize(
    ("triple", "platform", "version"),
    [
        ("x86_64-apple-darwin", "macos", "10.14"),
        ("arm64-apple-macos", "macos", "11.0"),
        ("arm64-apple-macos14", "macos", "14.0"),
        ("arm64-apple-ios", "ios", "12.0"),
        ("arm64-apple-ios-simulator", "iossimulator", "14.0"),
        ("x86_64-apple-ios-macabi", "macCatalyst", "13.1"),
        ("arm64-apple-tvos", "tvos", "12.0"),
    ],
)
def test_object_for_apple_names_its_platform(triple, platform, version, model, tmp_path):
    archive = Library(model, tmp_path, "--target", triple).archive
    commands = run("llvm-objdump-22", "--macho", "--private-headers", archive).stdout
    found = re.search(r"(?s)LC_BUILD_VERSION.*?platform (\w+).*?minos (\S+)", commands)
    assert found.groups() == (platform, version)


@pytest.mark.parametrize("target", ["x86-64-v3,-avx2", "x86-64-v4,-avx512bw"])
def test_dot_product_does_without_a_removed_feature(target, model, tmp_path):
    code = disassemble(Library(model, tmp_path, "--target", target, "--weights", "int8"))
    widths = set(re.findall(r"vpmaddwd.*%(.)mm\d+$", code, re.MULTILINE))
    assert widths
    assert widths <= ({"x"} if "v3" in target else {"x", "y"})
