"""On a processor that is older than its target, a library runs or gives a status."""

import ctypes
import json
import re

import numpy as np
import pytest

from harness import CC, RNNC, ROOT, Library, Status, is_sanitized, rnnc, run
from models import Layer, from_text

EVERY_FLAG = ["--state", "h0=hn", "--step-batch", "--threads", "2", "--external-weights"]
RUNS, REFUSED = "0 0 0 6 changed\n", "14 14 14 14 kept\n"


@pytest.mark.parametrize(
    ("flags", "too_old", "enough"),
    [
        ("native", ["qemu64"], []),
        ("x86-64-v2", ["qemu64", "Nehalem,-popcnt"], ["Nehalem"]),
        ("x86-64-v3", ["SandyBridge", "Haswell,-xsave", "Haswell,-fma"], ["Haswell"]),
        ("x86-64-v3 --dispatch x86-64-v4", ["qemu64", "SandyBridge"], ["Haswell"]),
        ("icelake-server --weights int8", ["qemu64", "Haswell"], []),
        # Each has extensions that Haswell lacks, and only VNNI is of any use.
        ("znver3 --weights int8", ["Nehalem"], ["Haswell"]),
        ("alderlake", [], ["Haswell"]),
        ("alderlake --weights int8", ["Haswell"], []),
        ("neoverse-v1", [], ["cortex-a53"]),
        ("neoverse-v1 --weights int8", ["cortex-a53"], ["cortex-a76"]),
    ],
)
def test_no_function_traps(flags, too_old, enough, tmp_path):
    model = Layer("GRU", 1, 1, 20, 40, {"B", "h0"}).save(tmp_path / "m.onnx")
    library = Library(model, tmp_path, *EVERY_FLAG, "--target", *flags.split())
    machine = library.manifest["target"]["triple"].split("-")[0]
    compiler = ["aarch64-linux-gnu-gcc", "-static"] if machine == "aarch64" else [CC]
    source, program = ROOT / "test/e2e/programs/every_entry.c", tmp_path / "program"
    run(*compiler, "-I", tmp_path, source, library.archive, "-pthread", "-o", program)
    for cpu in too_old + enough:
        printed = run(f"qemu-{machine}", "-cpu", cpu, program, tmp_path / "net.weights").stdout
        assert printed == (RUNS if cpu in enough else REFUSED), cpu


# Stand-ins for the two instructions. The rows of `answers` are leaves 1, 0x80000001, 7.0 and 7.1.
ANSWERS = """
@answers = global [4 x {i32, i32, i32, i32}] zeroinitializer
@xcr0 = global {i32, i32, i32, i32} zeroinitializer
@questions = global i32 0
define internal {i32, i32, i32, i32} @cpuid(i32 %leaf, i32 %subleaf) {
  %earlier = atomicrmw add ptr @questions, i32 1 monotonic
  %structured = icmp eq i32 %leaf, 7
  %extended = lshr i32 %leaf, 31
  %later = add i32 %subleaf, 2
  %row = select i1 %structured, i32 %later, i32 %extended
  %at = getelementptr {i32, i32, i32, i32}, ptr @answers, i32 %row
  %words = load {i32, i32, i32, i32}, ptr %at
  ret {i32, i32, i32, i32} %words
}
define internal {i32, i32, i32, i32} @xgetbv(i32 %eax, i32 %ecx) {
  %words = load {i32, i32, i32, i32}, ptr @xcr0
  ret {i32, i32, i32, i32} %words
}
"""
# Places among the answers: EBX and ECX of leaf 7, and EAX of its next subleaf.
LEAF_7_EBX, LEAF_7_ECX, LEAF_7_1_EAX = 9, 10, 12


class Pretence:
    """A library that is told what its processor has, for what QEMU cannot emulate."""

    def __init__(self, folder, *flags):
        text = "m (int32[64] x) => (int32[64] y) { y = Mul(x, x) }"
        folder.mkdir(exist_ok=True)
        model = from_text(folder / "m.onnx", text)
        code = rnnc("compile", model, "--name", "net", "--emit", "llvm", *flags).stdout
        code = re.sub(r'asm sideeffect "(\w+)", "[^"]*"', r"@\1", code)
        # Whatever is chosen must run here.
        code = re.sub(r'"target-features"="[^"]*"|(?m:^target .*)', "", code)
        (folder / "net.ll").write_text(code + ANSWERS)
        link = ["-shared", "-fPIC", "-w", "-o", folder / "net.so"]
        run("clang-22", folder / "net.ll", *link)
        self.code = ctypes.CDLL(str(folder / "net.so"))
        self.questions = ctypes.c_int.in_dll(self.code, "questions")

    def call(self, context, xcr0=0xE7, without=None):
        """The processor has everything but one bit of its answers."""
        answers = (ctypes.c_uint32 * 16).in_dll(self.code, "answers")
        answers[:] = [2**32 - 1] * 16
        if without:
            answers[without[0]] ^= 1 << without[1]
        ctypes.c_uint32.in_dll(self.code, "xcr0").value = xcr0
        x, y, room = np.arange(64, dtype=np.int32), np.zeros(64, np.int32), np.zeros(999)
        context[:2] = room.ctypes.data, room.nbytes
        inputs, outputs = (ctypes.byref(ctypes.c_void_p(array.ctypes.data)) for array in (x, y))
        status = self.code.net_run(inputs, outputs, context.ctypes)
        assert (y == (x * x if status == Status.OK else 0)).all()
        return status


def new_context(cpu_level=0):
    return np.array([0] * 6 + [cpu_level] + [0] * 7, np.uint64)


def test_each_extension_and_the_systems_support_are_asked_for(tmp_path):
    library = Pretence(tmp_path, "--target", "sapphirerapids")
    assert library.call(new_context()) == Status.OK
    avx512 = [(LEAF_7_EBX, bit) for bit in (16, 17, 28, 30, 31)]
    for bit in [*avx512, (LEAF_7_ECX, 11), (LEAF_7_1_EAX, 4)]:
        assert library.call(new_context(), without=bit) == Status.CPU
    for xcr0 in (0x03, 0x07, 0x67):
        assert library.call(new_context(), xcr0) == Status.CPU


def test_models_for_several_processors_share_a_context(tmp_path):
    old, new, both = (
        Pretence(tmp_path / str(index), *flags.split())
        for index, flags in enumerate(
            ["--target x86-64-v3", "--target alderlake", "--dispatch x86-64-v3,x86-64-v4"]
        )
    )
    context, no_vnni = new_context(), (LEAF_7_1_EAX, 4)
    for _ in range(3):
        statuses = [library.call(context, 0x07, no_vnni) for library in (old, new, both)]
        assert statuses == [Status.OK, Status.CPU, Status.OK]
    assert context[6] == 3
    # Only the first call with a context asks.
    assert (old.questions.value, both.questions.value) == (2, 3)


def test_macos_has_avx512_before_a_thread_has_used_it(tmp_path):
    alone = Pretence(tmp_path / "alone", "--target", "macos-x86-64,cpu=x86-64-v4")
    assert alone.call(new_context(), 0x07) == Status.OK
    assert alone.call(new_context(), 0x07, (LEAF_7_EBX, 16)) == Status.CPU
    for target, level in (("macos-x86-64", 4), ("x86-64", 3)):
        context = new_context()
        library = Pretence(tmp_path / target, "--target", target, "--dispatch", "x86-64-v4")
        assert library.call(context, 0x07) == Status.OK
        assert context[6] == level


def test_an_older_machine_knows_what_it_cannot_load():
    """Python asks this when it opens a pickle."""
    if is_sanitized():
        pytest.skip("QEMU cannot map AddressSanitizer's memory")
    targets = ["native", "znver3", "x86-64-v4", "alderlake"]
    rows = json.loads(
        run("qemu-x86_64", "-cpu", "Haswell", RNNC, "targets", *targets, "--json").stdout
    )
    assert [row["loads_here"] for row in rows] == [True, True, False, False]


def test_a_target_runs_here_without_the_extensions_that_go_unused(runnable, tagger):
    runnable("x86-64-v3")
    # No processor has both of these.
    rnnc("bench", tagger, "--target", "x86-64-v3,+xop,+ndd", "--seconds", 0)
