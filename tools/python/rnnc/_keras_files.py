"""Loads a .keras or .h5 file with the Keras that suits it."""

import importlib
import importlib.util
import json
import re
import zipfile
from pathlib import Path
from typing import Any

from rnnc._errors import ExportError


def _read_header(path: Path) -> tuple[str, str]:
    """The version of Keras that saved the file, and the model's layers as JSON."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            version = json.loads(archive.read("metadata.json"))["keras_version"]
            return version, archive.read("config.json").decode()
    with path.open("rb") as file:
        if file.read(4) != b"\x89HDF":
            raise ValueError("it is neither a whole zip archive nor HDF5")
    with importlib.import_module("h5py").File(path, "r") as file:
        version, config = (file.attrs.get(key, "") for key in ("keras_version", "model_config"))
    if not config:
        raise ExportError(
            f"{path} has weights but no layers; build the model, call its load_weights, and give "
            "the model to from_keras"
        )
    version, config = (x.decode() if isinstance(x, bytes) else x for x in (version, config))
    return version, config


def load_model(path: Path) -> Any:
    try:
        version, config = _read_header(path)
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise ExportError(f"{path} cannot be read as a .keras or .h5 file: {error}") from None
    # Loading such a layer would run code from the file.
    if re.search(r'"class_name": *"Lambda"', config):
        raise ExportError(f"{path} has a Lambda layer, which is not supported")

    is_old = version.startswith(("1.", "2."))
    package = "tf_keras" if is_old and importlib.util.find_spec("tf_keras") else "keras"
    keras = importlib.import_module(package) if importlib.util.find_spec(package) else None
    # Keras 3 fails on the recurrent layers of Keras 2, and has another hard_sigmoid.
    if not keras or keras.__version__.startswith("2.") != is_old:
        remedy = "pip install tf_keras" if is_old else "pip install --upgrade keras"
        raise ExportError(f"{path} needs the Keras that saved it, which was {version}: {remedy}")
    try:
        return keras.models.load_model(path.absolute(), compile=False)
    except Exception as error:  # Keras raises all kinds, some with the whole model in their text.
        lines = [line for line in str(error).splitlines() if line][-1:]
        raise ExportError(f"Keras cannot load {path}: {''.join(lines)[:400]}") from error
