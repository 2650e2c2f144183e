"""Builds the contenders, checks their answers, and has them take turns at the clock."""

import itertools
import json
import os
import re
import select
import signal
import statistics
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import helper

from workloads import FREE_SHAPES, QUANTISED, UNPRUNED, Form, Tensors, Workload, is_setting

SOURCES = Path(__file__).resolve().parent / "contenders"
ROUNDS, ROUND_SECONDS, PATIENCE_SECONDS = 7, 0.025, 20
TOLERANCE, INT8_TOLERANCE = 1e-4, 5e-2
DENSE_RNNC = "rnnc, unpruned"
ELEMENT_TYPES = {"float32", "uint8", "int32", "int64", "bool"}


class Declined(Exception):
    """A contender does not run a model, or gets it wrong."""


@dataclass
class Contender:
    name: str
    program: Path
    # The bytes that an application ships, apart from the model's file.
    size: int
    version: str = ""


@dataclass
class Row:
    group: str
    name: str
    # For each contender that ran: a call, and from its start to its first result.
    nanoseconds: dict[str, float] = field(default_factory=dict)
    first_seconds: dict[str, float] = field(default_factory=dict)
    declined: dict[str, str] = field(default_factory=dict)
    multiply_adds: int = 0
    compile_seconds: float = 0
    archive_bytes: int = 0
    code_bytes: int = 0

    @property
    def speed_up(self) -> float:
        peers = [value for name, value in self.nanoseconds.items() if name != "rnnc"]
        return min(peers) / self.nanoseconds["rnnc"]


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        raise Declined(done.stderr.strip())
    return done.stdout


def build(name: str, program: Path, *flags: object) -> Path:
    sources = [SOURCES / "timer.c", SOURCES / f"{name}.c"]
    run(os.environ.get("CC", "cc"), "-O2", "-pthread", *sources, *flags, "-o", program)
    return program


def build_peers(prefix: Path, folder: Path) -> list[Contender]:
    """`prefix` is a conda environment, with the wheels unpacked in its folder `wheels`."""

    def add(name: str, package: str, libraries: list[Path], *flags: object) -> Contender:
        source = name.lower().replace(" ", "")
        # An old-style rpath also serves the libraries that these load.
        path = f"-Wl,--disable-new-dtags,-rpath,{libraries[0].parent}"
        program = build(source, folder / source, *flags, libraries[0], path)
        records = [*prefix.glob(f"conda-meta/{package}-*"), *wheels.glob(f"{package}-*-info")]
        version = re.findall(r"-(\d[\d.]*\d)", records[0].name)[0]
        return Contender(name, program, sum(path.stat().st_size for path in libraries), version)

    wheels, headers = prefix / "wheels", f"-I{prefix / 'include'}"
    parts = ["_c.so*", ".so*", "_intel_cpu_plugin.so", "_onnx_frontend.so*"]
    openvino = [next(wheels.glob(f"openvino/libs/libopenvino{part}")) for part in parts]
    return [
        add("ONNX Runtime", "onnxruntime-cpp", [prefix / "lib/libonnxruntime.so"], headers),
        add("oneDNN", "onednn", [prefix / "lib/libdnnl.so"], headers),
        add("OpenVINO", "openvino", openvino, f"-I{wheels / 'openvino/include'}"),
        add("tract", "tract", [next(wheels.glob("tract/tract*.so"))]),
    ]


def describe(tensors: Tensors) -> list[str]:
    """Return the lines that contenders/timer.c reads."""
    lines = [str(len(tensors))]
    for name, value in tensors.items():
        if value.dtype.name not in ELEMENT_TYPES:
            raise Declined(f"'{name}' is {value.dtype}, which the benchmark does not take")
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        lines.append(" ".join(map(str, [element, value.nbytes, value.ndim, *value.shape, name])))
    return lines


class Runner:
    """A contender's process. It is stopped between turns, so that its threads cannot spin."""

    def __init__(self, contender: Contender, folder: Path, threads: int, stack: ExitStack) -> None:
        self.folder, self.log = folder, folder / f"{contender.program.name}.log"
        self.started = time.clock_gettime(time.CLOCK_MONOTONIC)
        self.process = stack.enter_context(
            subprocess.Popen(
                [contender.program],
                cwd=folder,
                env=os.environ | {"OMP_NUM_THREADS": str(threads)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(self.log.open("w")),
                bufsize=0,
            )
        )
        stack.callback(self.process.kill)

    def ask(self, *lines: object) -> float:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        try:
            self.process.stdin.write("".join(f"{line}\n" for line in lines).encode())
        except BrokenPipeError:
            raise Declined(self.log.read_text().strip()) from None
        if not select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0]:
            self.process.kill()
            raise Declined(f"no answer in {PATIENCE_SECONDS} s")
        if not (answer := self.process.stdout.readline()):
            raise Declined(self.log.read_text().strip() or "it crashed")
        self.process.send_signal(signal.SIGSTOP)
        return float(answer)

    def finish(self) -> None:
        """Have it write the outputs of its last call."""
        self.process.send_signal(signal.SIGCONT)
        self.process.communicate(timeout=PATIENCE_SECONDS)

    def check(self, expected: Tensors, tolerance: float) -> None:
        for index, (name, want) in enumerate(expected.items()):
            path = self.folder / f"output{index}"
            if not path.exists():
                raise Declined(f"wrong answer: no '{name}'")
            got, flat = np.fromfile(path, want.dtype).astype(float), want.ravel().astype(float)
            path.unlink()
            bound = tolerance * np.abs(flat).max(initial=1) if want.dtype.kind == "f" else 0
            if not np.allclose(got, flat, rtol=0, atol=bound):
                raise Declined(f"wrong answer in '{name}'")


def compute_answers(model: Path, inputs: Tensors) -> Tensors:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def compile_model(
    rnnc: Path, folder: Path, flags: list[str], row: Row, answers: Tensors
) -> Contender:
    model = folder / "model.onnx"
    start = time.perf_counter()
    run(rnnc, "compile", model, "-o", folder, "--name", "net", *flags)
    row.compile_seconds = time.perf_counter() - start
    manifest = json.loads((folder / "net.json").read_text())
    shapes = {port["name"]: tuple(port["shape"]) for port in manifest["outputs"]}
    if shapes != {name: value.shape for name, value in answers.items()}:
        raise Declined("the shapes of its outputs depend on the data")
    row.archive_bytes = (folder / "libnet.a").stat().st_size
    row.code_bytes = manifest["bytes"]["code"]
    work = json.loads(run(rnnc, "inspect", model, "--json", *flags))["multiply_adds"]
    row.multiply_adds = work if isinstance(work, int) else 0
    return Contender("rnnc", build("rnnc", folder / "rnnc", f"-I{folder}", folder / "libnet.a"), 0)


def list_entries(
    form: Form,
    rnnc: Path,
    peers: list[Contender],
    folder: Path,
    flags: list[str],
    row: Row,
    answers: Tensors,
) -> list[tuple[Contender, Path]]:
    """Return each contender with the folder of its model. A later entry is its second chance."""
    own = folder / QUANTISED if form is Form.QUANTISED else folder
    flags = flags + ["--weights=int8"] * (form in (Form.INT8, Form.PRUNED))
    entries = [(compile_model(rnnc, own, flags, row, answers), own)]
    if form is Form.FLOAT:
        return entries + list(itertools.product(peers, [folder, *folder.glob(FREE_SHAPES)]))
    row.multiply_adds = 0  # The limit is for floats.
    if form is Form.PRUNED:
        dense = compile_model(rnnc, folder / UNPRUNED, flags, Row("", ""), answers)
        entries.append((replace(dense, name=DENSE_RNNC), folder / UNPRUNED))
    return entries + [(peer, folder / QUANTISED) for peer in peers if peer.name == "ONNX Runtime"]


def race(work: Workload, rnnc: Path, peers: list[Contender], folder: Path, threads: int) -> Row:
    row, inputs = Row(work.group, work.name), work.write(folder)
    answers = compute_answers(folder / "model.onnx", inputs)
    tolerance = TOLERANCE if work.form is Form.FLOAT else INT8_TOLERANCE
    header = [threads, *describe(inputs), *describe(answers)]
    flags = [f"--const={name}={int(value)}" for name, value in inputs.items() if is_setting(value)]
    flags += [f"--threads={threads}"] * (threads > 1)
    entries = list_entries(work.form, rnnc, peers, folder, flags, row, answers)
    for place, (index, value) in itertools.product(
        {place for _, place in entries}, enumerate(inputs.values())
    ):
        value.tofile(place / f"input{index}")
    expected = {contender.name: answers for contender, _ in entries}
    if DENSE_RNNC in expected:
        expected[DENSE_RNNC] = compute_answers(folder / UNPRUNED / "model.onnx", inputs)

    with ExitStack() as stack:
        runners: dict[str, Runner] = {}
        for contender, place in entries:
            if contender.name in runners:
                continue
            try:
                runner = Runner(contender, place, threads, stack)
                row.first_seconds[contender.name] = runner.ask(*header) - runner.started
                runner.check(expected[contender.name], tolerance)
                runners[contender.name] = runner
                row.declined.pop(contender.name, None)
            except Declined as reason:
                row.declined[contender.name] = str(reason)

        times: dict[str, list[float]] = {name: [] for name in runners}
        for turn in range(ROUNDS + 1):
            for name, runner in list(runners.items()):
                try:
                    if turn < ROUNDS:
                        times[name].append(runner.ask(ROUND_SECONDS))
                        continue
                    runner.finish()
                    runner.check(expected[name], tolerance)
                    row.nanoseconds[name] = statistics.median(times[name])
                except Declined as reason:
                    row.declined[name] = str(reason)
                    del runners[name]
    return row
