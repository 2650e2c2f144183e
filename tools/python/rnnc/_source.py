"""An ONNX model's files, held in memory so that it can be compiled again anywhere."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from rnnc._errors import CompileError


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelLike = str | os.PathLike[str] | bytes | ModelProto

# A tensor names its external file in an entry {key: "location", value: PATH}. Finding those
# in the encoded bytes spares every user the onnx package.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?)([\x00-\x7f])")


def _find_external_files(model: bytes, folder: Path) -> Iterator[str]:
    for entry in _LOCATION.finditer(model):
        length = ord(entry[2]) << 7 | ord(entry[1]) & 0x7F if entry[1] else ord(entry[2])
        name = os.path.normpath(os.fsdecode(model[entry.end() : entry.end() + length]))
        # The compiler refuses a file that is missing or lies outside the folder.
        if _stays_inside(name) and os.path.isfile(folder / name):
            yield name


def _stays_inside(name: str) -> bool:
    return not os.path.isabs(name) and ".." not in Path(name).parts


@dataclass(frozen=True)
class Source:
    # By relative path: first the model, then its external data.
    files: dict[str, bytes] = field(repr=False)

    @classmethod
    def read(cls, model: ModelLike) -> "Source":
        if isinstance(model, bytes):
            return cls({"model.onnx": model})
        if not isinstance(model, str | os.PathLike):
            if hasattr(model, "SerializeToString"):
                return cls({"model.onnx": model.SerializeToString()})
            hint = "; for a PyTorch module, use rnnc.from_torch" * hasattr(model, "forward")
            kind = type(model).__name__
            raise TypeError(f"expected a path, bytes or an onnx.ModelProto, not {kind}{hint}")
        path = Path(model)
        try:
            files = {path.name: path.read_bytes()}
            for name in sorted(set(_find_external_files(files[path.name], path.parent))):
                files[name] = (path.parent / name).read_bytes()
        except OSError as error:
            raise CompileError(f"{error.filename}: error: {error.strerror}") from None
        return cls(files)

    @cached_property
    def digest(self) -> str:
        hashes = [(name, hashlib.sha256(data).digest()) for name, data in self.files.items()]
        return hashlib.sha256(ascii(hashes).encode()).hexdigest()

    def write(self, folder: Path) -> str:
        """Writes the files, and returns the model's name."""
        for name, data in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return next(iter(self.files))
