"""A model's files, held in memory so that it can be compiled again anywhere."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from rnnc._errors import CompileError
from rnnc._forks import cached


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelLike = str | os.PathLike[str] | bytes | ModelProto

# A tensor names its external file in its field 13, as {key: "location", value: PATH}. Finding
# those in the encoded bytes spares every user the onnx package.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?)([\x00-\x7f])")
_FIELD_13 = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]\Z")


def _find_external_files(model: bytes) -> Iterator[str]:
    for entry in _LOCATION.finditer(model):
        if _FIELD_13.search(model, max(entry.start() - 3, 0), entry.start()):
            length = ord(entry[2]) << 7 | ord(entry[1]) & 0x7F if entry[1] else ord(entry[2])
            yield os.path.normpath(os.fsdecode(model[entry.end() : entry.end() + length]))


def _read_external_files(model: bytes, path: Path) -> Iterator[tuple[str, bytes]]:
    # The compiler sees only copies, so its rules for links are applied here: the data lies beside
    # the model's link or else beside its target, and may itself be a link into either folder.
    folders = (path.parent.resolve(), path.resolve().parent)
    for name in sorted(set(_find_external_files(model))):
        file = next(filter(os.path.exists, (folder / name for folder in folders)), None)
        if os.path.isabs(name) or ".." in Path(name).parts or not (file and file.is_file()):
            continue  # The compiler says what is wrong.
        if set(folders).isdisjoint(file.resolve().parents):
            raise CompileError(f"{path}: error: '{name}' leads outside the model's folder")
        yield name, file.read_bytes()


def _guess_extension(model: bytes) -> str:
    """The compiler chooses its reader by the extension."""
    if model[4:8] == b"TFL3":
        return ".tflite"
    return ".json" if re.match(rb"(\xef\xbb\xbf)?\s*\{", model) else ".onnx"


@dataclass(frozen=True)
class Source:
    # By relative path: first the model, then its external data.
    files: dict[str, bytes] = field(repr=False)

    @classmethod
    def read(cls, model: ModelLike) -> "Source":
        if isinstance(model, bytes):
            return cls({"model" + _guess_extension(model): model})
        if not isinstance(model, str | os.PathLike):
            if hasattr(model, "SerializeToString"):
                return cls({"model.onnx": model.SerializeToString()})
            hint = "; for a PyTorch module, use rnnc.from_torch" * hasattr(model, "forward")
            if hasattr(model, "get_weights"):
                hint = "; for a Keras model, use rnnc.from_keras"
            kind = type(model).__name__
            raise TypeError(f"expected a path, bytes or an onnx.ModelProto, not {kind}{hint}")
        path = Path(model)
        try:
            files = {path.name: path.read_bytes()}
            files.update(_read_external_files(files[path.name], path))
        except OSError as error:
            raise CompileError(f"{error.filename}: error: {error.strerror}") from None
        return cls(files)

    @cached
    def digest(self) -> str:
        hashes = [(name, hashlib.sha256(data).digest()) for name, data in self.files.items()]
        return hashlib.sha256(ascii(hashes).encode()).hexdigest()

    def write(self, folder: Path) -> str:
        """Writes the files, and returns the model's name."""
        for name, data in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return next(iter(self.files))
