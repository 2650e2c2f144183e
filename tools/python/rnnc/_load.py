"""Opens a folder that the compiler wrote, without the model's file and without the compiler."""

import os
from pathlib import Path
from typing import Any, NoReturn, Unpack

from rnnc import _native
from rnnc._errors import Error, LoadError
from rnnc._feeds import quote
from rnnc._library import check_machine, open_library
from rnnc._model import Model
from rnnc._options import Options
from rnnc._package import Manifest, Package, list_models, read_manifest
from rnnc._program import Program

Weights = str | os.PathLike[str] | bytes

_STATUS_FOREIGN_WEIGHTS = 8


def load(
    folder: str | os.PathLike[str],
    name: str | None = None,
    *,
    weights: Weights | None = None,
    threads: int | None = None,
) -> Model:
    """Opens a model that `Model.save` or `rnnc compile --shared` wrote.

    It reads NAME.json, libNAME.so and, for external weights, NAME.weights. The model keeps its
    own copy of them, so the folder may then be overwritten, and loaded again. The folder holds
    machine code, so load only one that you trust.

    Args:
        name: Which model to open, if the folder has several.
        weights: The path or the bytes of a blob from `rnnc weights`, in place of NAME.weights.
        threads: The most threads that a call may use. By default, all that it was compiled for.

    Raises LoadError if a file is missing or damaged, or if the code is for another machine.
    """
    if threads is not None and not (isinstance(threads, int) and threads >= 1):
        raise ValueError(f"threads must be a whole number from 1 on, not {threads!r}")
    if not isinstance(weights, str | os.PathLike | bytes | None):
        raise TypeError(f"weights is a path or bytes, not {type(weights).__name__}")
    path = Path(folder)
    try:
        return _LoadedModel(_open(path, _choose_model(path, name), weights, threads), path)
    except OSError as error:
        raise LoadError(f"{error.filename or path}: error: {error.strerror}") from None
    except LoadError as error:
        raise LoadError(f"{path}: error: {error}") from None


def _choose_model(folder: Path, name: str | None) -> str:
    if folder.is_file():
        raise LoadError(
            "this is a file, and rnnc.load takes the folder that Model.save wrote\n"
            "  note: to open a model's own file, use rnnc.compile"
        )
    names = list_models(folder)
    if not names:
        raise LoadError(
            "the folder holds no compiled model, since it has no manifest NAME.json\n"
            "  note: write one with Model.save or with rnnc compile --shared"
        )
    if name is None and len(names) > 1:
        raise LoadError(f"the folder holds the models {quote(names)}; choose one with name=")
    if name is not None and name not in names:
        raise LoadError(f"there is no model {name!r}; the folder holds {quote(names)}")
    return name or names[0]


def _open(folder: Path, name: str, weights: Weights | None, threads: int | None) -> Program:
    manifest = read_manifest(folder / f"{name}.json")
    try:
        check_machine(manifest)
        library = open_library(Package(manifest, _read_library(folder / f"lib{name}.so")), threads)
        program = Program(manifest, library)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise LoadError(f"{name}.json is damaged ({error!r})") from None
    if "external_weights" in manifest:
        _load_weights(library, manifest, folder / f"{name}.weights" if weights is None else weights)
    elif weights is not None:
        raise LoadError(
            "the model's weights are a part of its code\n"
            "  note: to take others, it must be saved with external_weights=True"
        )
    return program


def _read_library(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise LoadError(
            f"{path.name} is missing\n"
            "  note: Model.save writes it, and so does rnnc compile with --shared"
        ) from None


def _load_weights(library: _native.Library, manifest: Manifest, weights: Weights) -> None:
    blob = weights if isinstance(weights, bytes) else Path(weights).read_bytes()
    if status := library.load_weights(blob):
        what = "the given bytes" if isinstance(weights, bytes) else os.fspath(weights)
        note = f"\n  note: make them with rnnc weights MODEL --for {manifest['name']}.json"
        raise LoadError(
            f"cannot use {what}: {_native.status_text(status)}"
            + note * (status == _STATUS_FOREIGN_WEIGHTS)
        )


class _LoadedModel(Model):
    """It has machine code but no source, so it cannot be compiled again."""

    def __init__(self, program: Program, folder: Path) -> None:
        vars(self)["_program"], self._folder = program, folder

    def save(self, folder: str | os.PathLike[str], **options: Unpack[Options]) -> NoReturn:
        raise Error(
            f"a loaded model cannot be compiled again; copy the folder {self._folder}, or start "
            "from the model's own file with rnnc.compile"
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> "_LoadedModel":
        return self  # Nothing in it ever changes.

    def __copy__(self) -> "_LoadedModel":
        return self

    def __getstate__(self) -> NoReturn:
        raise TypeError(
            "a model from rnnc.load cannot be pickled, since its machine code may not suit the "
            f"receiver; call rnnc.load({str(self._folder)!r}) in each process, and send the state "
            "of a stream as the bytes that Stream.save gives"
        )
