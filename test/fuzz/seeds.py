"""Writes the inputs that a fuzzer starts from, and a dictionary of their words.

seeds.py TARGET FOLDER SAMPLE    makes FOLDER/seeds and FOLDER/words.dict

SAMPLE is the folder in which the build has compiled the sample model. The folder above
this one must be on PYTHONPATH.
"""

import io
import json
import re
import sys
import warnings
import wave
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import tflite_models
import tflite_operators
from audio_files import KINDS, Dice
from onnxtxt import read_entries

TESTS = Path(__file__).resolve().parents[1]


# Larger models only slow the fuzzer down.
MOST_MODEL_BYTES = 4096
NUMBERS = [str(2**bits + step) for bits in (31, 32, 40, 63, 64) for step in (-1, 0)]


def make_models(sample: Path) -> Iterator[bytes]:
    """The lit tests' models, and ONNX's own node tests with their inputs free and fixed."""
    models = [e.model for path in sorted(TESTS.glob("*/*.onnxtxt")) for e in read_entries(path)]
    with warnings.catch_warnings(action="ignore"):  # Some cases overflow on purpose.
        cases = collect_testcases(None)
    for case in cases:
        if case.model is None or not case.data_sets:
            continue
        fixed = onnx.ModelProto()
        fixed.CopyFrom(case.model)
        for port, value in list(zip(fixed.graph.input, case.data_sets[0][0], strict=False))[1:]:
            if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
                tensor = onnx.numpy_helper.from_array(np.asarray(value), port.name)
                fixed.graph.initializer.append(tensor)
        models += [case.model, fixed]
    return (m.SerializeToString() for m in models if m.ByteSize() <= MOST_MODEL_BYTES)


def make_audio_models(sample: Path) -> Iterator[bytes]:
    """With weights of one digit, so that most mutations fall on the structure."""
    files = (json.dumps(draw(Dice(seed))[0]) for draw in KINDS.values() for seed in range(60))
    short = (re.sub(r"(?<!\d)-?0\.(\d)\d{5,}", r"\1", file).replace(", ", ",") for file in files)
    return (file.encode() for file in short if len(file) <= MOST_MODEL_BYTES)


def make_tflite_models(sample: Path) -> Iterator[bytes]:
    """The tests' random files, and each of their operators by itself."""
    files = [tflite_models.draw_file(kind, n)[0] for kind in tflite_models.KINDS for n in range(12)]
    for whole in (make() for make in tflite_operators.COLLECTIONS):
        files += [whole.keep_output(output) for output in whole.main.table.outputs]
    return (file.to_bytes() for file in files)


def make_external_data(sample: Path) -> Iterator[bytes]:
    places = "w.bin sub/../alias sub/up/w.bin ../secret ~secret link twin/w.bin loop dangling pipe"
    for place in places.split():
        yield f"location={place}\noffset=3\nlength=24\ndim=2\ndim=3\ntype=1".encode()
    yield b"location=./sub/w.bin\ndim=4500"


def make_manifests(sample: Path) -> Iterator[bytes]:
    """Only the keys that are read, since a change to any other costs a whole compile."""
    manifest = json.loads((sample / "sample.json").read_text())
    kept = {key: manifest[key] for key in ("rnnc_version", "external_weights")}
    for flags in ([], [["state", "h=next_h"], ["weights", "int8"]], [["shape", "noisy=t,1,1"]]):
        kept["external_weights"]["flags"] = flags
        yield json.dumps(kept).encode()


def make_tensor_files(sample: Path) -> Iterator[bytes]:
    def save(function: Callable[..., None], *arrays: object, **named: object) -> bytes:
        file = io.BytesIO()
        function(file, *arrays, **named)
        return file.getvalue()

    table = np.arange(6).reshape(2, 3)
    for dtype in ("<f4", ">f8", "<f2", ">i2", "<u8", "?"):
        yield save(np.save, table.astype(dtype))
        yield save(np.save, table.astype(dtype).T)
        yield onnx.numpy_helper.from_array(table.astype(dtype.strip("<>"))).SerializeToString()
    yield onnx.helper.make_tensor("x", onnx.TensorProto.INT8, [2], [1, -1]).SerializeToString()
    yield save(np.savez, x=table, h=np.float32(1))
    yield save(np.savez_compressed, table, np.zeros(500))
    for channels, width in ((1, 2), (2, 3)):
        with wave.open(sound := io.BytesIO(), "wb") as file:
            file.setparams((channels, width, 8000, 0, "NONE", ""))
            file.writeframes(bytes(range(24)))
        yield sound.getvalue()
    yield b"0.5,1,2\n-1e3,nan,inf\n"
    yield b'\xef\xbb\xbftime;"a b";c\r\n0;1,5;2\r\n1;2,5;3\r\n'
    yield b"# comment\nx\ty\tz\n1\t2\t3\n"
    yield "a,b\n1,2\n".encode("utf-16")
    yield b'Log\n\nnote,a,b\n,m/s,%\n"two\nlines",1,2\n# c\n"x ""y""",3,4\nTotal,4,6\n,,\n'
    yield b",0,1\n0,$20.5,n/a\n1 May,45%,#DIV/0!\n"
    yield b"# a b\n 1,5  2\n 1,234  true\n"
    yield b"sep=|\nTime (s)|a|b\n10:00|1|2\n10:01|3|4\n@b,2-3"


def make_flags(sample: Path) -> Iterator[bytes]:
    lines = [
        "shape=x=[time, 1, 2] shape=h=1x1x2 shape=code=(?,3,) dim=time=..200",
        "dim=batch=1 state=h=hn rename=x=frames step-batch=true threads=2 unroll=4",
        "dim=batch=2 const=w=1,2,3,4 const=h=0 stream=x=0 dim=steps=..8",
        "const=size=[2,3] const=gain=1e-3 const=mask=true const=code=1,2,255 no-fuse=false",
        "target=cortex-m4 weights=int8 max-flash=64K max-ram=0x1000 weights-section=.qspi",
        "target=x86-64-v2 dispatch=x86-64-v3,x86-64-v4 weights=f16 external-weights=true",
    ]
    targets = """native macos-arm64 wasm32 znver3 x86_64-pc-windows-msvc riscv64-linux-gnu
        thumbv7em-none-eabi sm_90,tier=grid,emulated aarch64,cpu=apple-m1,+dotprod
        x86-64-v3,lanes=4,index-bits=32,fma=off,-avx2 cortex-m4,float-abi=soft,fpu=none"""
    lines += [f"target={target}" for target in targets.split()]
    return (re.sub(r"(?<!,) ", "\n", line).encode() for line in lines)


TARGETS: dict[str, Callable[[Path], Iterable[bytes]]] = {
    "model": make_models,
    "audio": make_audio_models,
    "tflite": make_tflite_models,
    "external-data": make_external_data,
    "blob": lambda sample: [(sample / "sample.weights").read_bytes()],
    "manifest": make_manifests,
    "tensor-file": make_tensor_files,
    "flags": make_flags,
}


def main(target: str, folder: Path, sample: Path) -> None:
    (folder / "seeds").mkdir(parents=True, exist_ok=True)
    words = {number.encode() for number in NUMBERS}
    for index, seed in enumerate(sorted(set(TARGETS[target](sample)))):
        (folder / "seeds" / str(index)).write_bytes(seed)
        words.update(re.findall(rb"(?<![\w.-])[A-Za-z.][\w.-]{1,24}(?![\w.-])", seed))
    lines = [f'"{word.decode()}"\n' for word in sorted(words) if not word.startswith(b"test_")]
    (folder / "words.dict").write_text("".join(lines))


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in TARGETS:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
