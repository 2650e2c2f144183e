"""What the compiler writes for one model, read into memory."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rnnc._errors import LoadError

Manifest = dict[str, Any]

_FORMAT_VERSION = 1


class Package(NamedTuple):
    manifest: Manifest
    # The bytes of libNAME.so and NAME.weights. Each is empty where there is no such file to use.
    library: bytes = b""
    weights: bytes = b""


def _is_manifest(value: object) -> bool:
    return isinstance(value, dict) and {"format_version", "rnnc_version"} <= value.keys()


def read_manifest(path: Path) -> Manifest:
    try:
        manifest: Manifest = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise LoadError(f"{path.name} is damaged: {error}") from None
    if not _is_manifest(manifest):
        raise LoadError(f"{path.name} is not a manifest that rnnc wrote")
    if manifest["format_version"] != _FORMAT_VERSION:
        raise LoadError(
            f"{path.name} has format {manifest['format_version']}, from rnnc "
            f"{manifest['rnnc_version']}; upgrade rnnc, or compile the model again"
        )
    return manifest


def is_from_first_release(manifest: Manifest) -> bool:
    """Builds after rnnc 0.1.0 have had the same version number, but all write this key."""
    return "draw_counters" not in manifest


def _find_lone_manifests(folder: Path) -> Iterator[str]:
    for path in folder.glob("*.json"):
        try:
            if path.is_file() and _is_manifest(json.loads(path.read_bytes())):
                yield path.stem
        except (OSError, ValueError, RecursionError):
            continue  # Some other file of the user's.


def list_models(folder: Path) -> list[str]:
    """The names of the models in a folder, which may hold other JSON files too."""
    files = {path.name for path in folder.iterdir()}
    stems = [name.removesuffix(".json") for name in files if name.endswith(".json")]
    names = [x for x in stems if f"lib{x}.so" in files or f"lib{x}.a" in files]
    return sorted(names or _find_lone_manifests(folder))
