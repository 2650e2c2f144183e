"""Count the work of one frame on microcontrollers, for rnnc and for emx-onnx-cgen.

Both run in QEMU. rnnc's figures are those of `rnnc bench`, with the state kept or passed, whichever
takes more. The other's are taken in the same way, with the best of several sets of GCC's flags, and
only if its answer is right. It is linked with newlib's libm.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

# QEMU's machine, and the megahertz of its SysTick.
BOARDS = {
    "cortex-m0plus": ("microbit", 16),
    "cortex-m4": ("mps2-an386", 25),
    "cortex-m55": ("mps3-an547", 32),
}
TIMED_CORES = ["cortex-m0plus", "cortex-m4"]
OTHER_CHIPS = ["esp32s3", "esp32c3", "esp32p4"]
PEER_FLAGS = [
    [*level, *fusing]
    for level in (["-O2"], ["-O3"], ["-O3", "-ffast-math"])
    for fusing in ([], ["-ffp-contract=off"])
]
UNITS = {
    "cycles": "Cycles, estimated from Arm's timings with no wait states:",
    "instructions": "Instructions, counted in QEMU:",
}
Counts = dict[str, int]
PEER = Path(sys.executable).with_name("emx-onnx-cgen")

PROGRAM = """
void net({parameters});
{arrays}
static void ask_host(unsigned operation, const void *operand) {{
  register unsigned r0 __asm__("r0") = operation;
  register const void *r1 __asm__("r1") = operand;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}}
__attribute__((noinline)) static void count(void) {{
  volatile unsigned *systick = (unsigned *)0xe000e010;
  systick[1] = 0xffffff;
  systick[0] = 5;
  net({arguments});
  const unsigned ticks = 0xffffff - systick[2];
  int right = !(systick[0] >> 16); /* The clock has not wrapped around. */
  for (unsigned i = 0; i < sizeof y / sizeof y[0]; ++i)
    right &= __builtin_fabsf(y[i] - expected[i]) < 1e-4f;
  for (int shift = 20; shift >= 0; shift -= 4)
    ask_host(/* Print a character. */ 3, &"0123456789abcdef"[ticks >> shift & 15]);
  ask_host(/* Exit. */ 0x18, right ? (void *)0x20026 : 0);
}}
void start(void) {{
#ifdef __ARM_FP
  *(volatile unsigned *)0xe000ed88 |= 0xf << 20; /* Turns the FPU on. */
  __asm__ volatile("dsb; isb");
#endif
  count();
}}
__attribute__((section(".vectors"))) void *const vectors[] = {{(void *)0x20004000, start}};
"""


@dataclass(frozen=True)
class Layer:
    kind: str
    width: int
    hidden: int

    def __str__(self) -> str:
        return f"{self.kind} {self.width}→{self.hidden}"

    @property
    def states(self) -> str:
        return "hc" if self.kind == "LSTM" else "h"

    @property
    def inputs(self) -> dict[str, NDArray[np.float32]]:
        shapes = {"x": self.width} | {f"{state}0": self.hidden for state in self.states}
        return {name: draw(1, 1, size) for name, size in shapes.items()}

    @property
    def outputs(self) -> list[str]:
        return ["y", *(f"{state}n" for state in self.states)]

    def save(self, path: Path) -> None:
        rows = self.hidden * (4 if self.kind == "LSTM" else 3)
        shapes = {"W": (1, rows, self.width), "R": (1, rows, self.hidden), "B": (1, 2 * rows)}
        x, *states = self.inputs
        node = helper.make_node(
            self.kind, [x, *shapes, "", *states], self.outputs, hidden_size=self.hidden
        )
        if self.kind == "GRU":
            node.attribute.append(helper.make_attribute("linear_before_reset", 1))
        float32 = onnx.TensorProto.FLOAT
        graph = helper.make_graph(
            [node],
            "layer",
            [helper.make_tensor_value_info(n, float32, v.shape) for n, v in self.inputs.items()],
            [helper.make_tensor_value_info(name, float32, None) for name in self.outputs],
            [numpy_helper.from_array(draw(*s) / self.hidden**0.5, n) for n, s in shapes.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(onnx.shape_inference.infer_shapes(model), path)


def draw(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def run(*command: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done


def count_rnnc(rnnc: Path, layer: Layer, folder: Path, core: str, weights: str) -> Counts:
    command = [rnnc, "bench", folder / "net.onnx", "--target", core, "--weights", weights, "--json"]
    command += [f"--input={name}={folder / name}.npy" for name in layer.inputs]
    kept = [f"--state={state}0={state}n" for state in layer.states]
    reports = [json.loads(run(*command, *flags).stdout) for flags in (kept, [])]
    return {unit: max(report[unit] for report in reports) for unit in UNITS if unit in reports[0]}


def write_peer(layer: Layer, folder: Path) -> None:
    """Write net.c, and main.c, which calls it once and checks its answer."""
    in_place = ["--large-weight-threshold=0", "--large-temp-threshold=0"]
    run(PEER, "compile", folder / "net.onnx", folder / "net.c", "--model-name=net", *in_place)
    (expected,) = onnxruntime.InferenceSession(folder / "net.onnx").run(["y"], layer.inputs)
    arrays = [
        f"const float {name}[] = {{{', '.join(map(str, value.ravel()))}}};"
        for name, value in (layer.inputs | {"expected": expected}).items()
    ]
    arrays += [f"static float {name}[{layer.hidden}];" for name in layer.outputs]
    names = [*layer.inputs, *layer.outputs]
    program = PROGRAM.format(
        parameters=", ".join("float *" for _ in names),
        arrays="\n".join(arrays),
        arguments=", ".join(f"(float *){name}" for name in names),
    )
    (folder / "main.c").write_text(program)


def count_peer(rnnc: Path, folder: Path, core: str, flags: list[str]) -> Counts:
    abi = "soft" if core == "cortex-m0plus" else "hard"
    run(
        *["arm-none-eabi-gcc", f"-mcpu={core}", f"-mfloat-abi={abi}", *flags, "-nostartfiles"],
        "-Wl,--entry=start,--section-start=.vectors=0,-Ttext=0x400,-Tdata=0x20000000",
        *[folder / "main.c", folder / "net.c", "-lm", "-o", folder / "peer"],
    )
    machine, megahertz = BOARDS[core]
    qemu = ["qemu-system-arm", "-machine", machine, "-nodefaults", "-display", "none"]
    qemu += ["-semihosting", "-kernel", str(folder / "peer")]
    printed = run(*qemu, "-icount", "shift=8,align=off,sleep=off").stderr
    # Each instruction takes 256 ns. The few that pass the arguments are among them.
    counts = {"instructions": round(int(printed[-6:], 16) / megahertz / 0.256)}
    if core in TIMED_CORES:
        # Without the clock, SysTick may wrap around and fail the program.
        trace = [*qemu, "-d", "in_asm,exec,nochain", "-D", str(folder / "trace")]
        subprocess.run(trace, capture_output=True, check=False)
        with (folder / "trace").open() as log:
            estimate = [str(rnnc.with_name("rnnc-cycles")), core, "count"]
            counts["cycles"] = int(subprocess.check_output(estimate, stdin=log))
    return counts


def measure(rnnc: Path, layer: Layer, folder: Path, core: str, with_peer: bool) -> list[Counts]:
    """Return the columns of a row."""
    tries = [count_peer(rnnc, folder, core, flags) for flags in PEER_FLAGS if with_peer]
    peer = {unit: min(counts[unit] for counts in tries) for unit in (tries[0] if tries else [])}
    return [peer, *(count_rnnc(rnnc, layer, folder, core, w) for w in ("f32", "f16", "int8"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rnnc", type=Path, default=Path("build/bin/rnnc"))
    parser.add_argument("--no-peer", action="store_true", help="count only rnnc's code")
    options = parser.parse_args()

    rows = {}
    layers = [Layer("LSTM", 16, 32), Layer("LSTM", 40, 64), Layer("GRU", 40, 64)]
    for layer in layers:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            layer.save(folder / "net.onnx")
            for tensor, value in layer.inputs.items():
                np.save(folder / tensor, value)
            if not options.no_peer:
                write_peer(layer, folder)
            # Only the smallest layer suits a Cortex-M0+.
            for core in [*BOARDS, *OTHER_CHIPS] if layer == layers[0] else list(BOARDS)[1:]:
                with_peer = core in BOARDS and not options.no_peer
                rows[layer, core] = measure(options.rnnc, layer, folder, core, with_peer)

    for unit, title in UNITS.items():
        print(f"\n{title}\n")
        print("| Layer | Core | emx-onnx-cgen, f32 | rnnc, f32 | rnnc, f16 | rnnc, int8 |")
        print("|---|---|--:|--:|--:|--:|")
        for (layer, core), columns in rows.items():
            if unit in columns[-1]:
                cells = (f"{counts[unit]:,}" if counts else "-" for counts in columns)
                print(f"| {layer} | {core} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
