"""Loads a package's machine code into this process, or says why it cannot run here."""

import os
import struct

import numpy as np

from rnnc import _native
from rnnc._errors import LoadError
from rnnc._package import Manifest, Package, is_from_first_release


def _describe_target(manifest: Manifest) -> str:
    name, cpu = manifest["target"]["name"], manifest["target"]["cpu"]
    return f"{name} ({cpu})" if name.startswith("native") else str(name)


def check_machine(manifest: Manifest) -> None:
    """Refuses code for a GPU, another family of processors or another operating system."""
    triple, here = manifest["target"]["triple"], os.uname().machine
    family, *rest = triple.split("-")
    if "gpu" in manifest:
        raise LoadError(
            f"the model was compiled for the GPU {_describe_target(manifest)}, but Python runs "
            "models only on the CPU; call this one from C"
        )
    if {"arm64": "aarch64", "amd64": "x86_64"}.get(family, family) != here or "linux" not in rest:
        raise LoadError(
            f"the model was compiled for {_describe_target(manifest)} ({triple}), but this machine "
            f"runs Linux on {here}\n  note: compile it again for this machine"
        )


def _list_lacking_extensions(manifest: Manifest) -> list[str]:
    features = manifest["target"]["features"].split(",")
    return [name for name in _native.list_absent_extensions() if f"+{name}" in features]


def _refuse_processor(manifest: Manifest) -> LoadError:
    lacking = ", ".join(_list_lacking_extensions(manifest)) or "some of its instructions"
    portable = "x86-64-v3" if os.uname().machine == "x86_64" else ""
    return LoadError(
        f"the model was compiled for {_describe_target(manifest)}, but this processor lacks "
        f"{lacking}\n  note: compile it again on this machine, or for a target that it has"
        + (f'\n  note: dispatch="{portable},x86-64-v4" suits every x86-64' if portable else "")
    )


def _is_whole(library: bytes) -> bool:
    """A shared object that is cut short crashes the loader. Its table of sections comes last."""
    if len(library) < 64 or not library.startswith(b"\x7fELF\x02"):
        return False
    start, entry_size, count = struct.unpack_from("<Q10xHH", library, 40)
    return bool(start + entry_size * count <= len(library))


def _describe_interface(manifest: Manifest, threads: int) -> "_native.Description":
    dims = manifest["dims"]
    codes = {dim["name"]: ~index for index, dim in enumerate(dims)}
    types = [np.dtype(x["dtype"]) for x in manifest["inputs"]]
    inputs = tuple(
        (x["name"], dtype.kind, dtype.itemsize, tuple(codes.get(n, n) for n in x["shape"]))
        for x, dtype in zip(manifest["inputs"], types, strict=True)
    )
    output_types = tuple(np.dtype(x["dtype"]) for x in manifest["outputs"])
    least = tuple(dim["min"] for dim in dims)
    return inputs, output_types, least, manifest["bytes"]["state"], threads, np.empty


def open_library(package: Package, threads: int | None = None) -> _native.Library:
    """The library still lacks any external weights."""
    manifest = package.manifest
    name, fingerprint = manifest["name"], manifest["fingerprint"]
    # Later code asks the processor by itself, and knows which extensions it really uses.
    asks_processor = not is_from_first_release(manifest)
    if not asks_processor and _list_lacking_extensions(manifest):
        raise _refuse_processor(manifest)
    if not _is_whole(package.library):
        raise LoadError(f"lib{name}.so is cut short, or is not a shared library for this machine")
    description = _describe_interface(manifest, min(threads or 64, manifest["threads"]))
    try:
        library = _native.Library(package.library, name, fingerprint, description)
    except OSError as error:
        # The loader's text starts with the path of the copy that it was given.
        cause = str(error).partition(": ")[2] if str(error).startswith("/proc/") else error
        raise LoadError(f"the system cannot load lib{name}.so: {cause}") from None
    except LookupError:
        raise LoadError(
            f"lib{name}.so and {name}.json are from different builds\n"
            "  note: write both again, with Model.save or with rnnc compile --shared"
        ) from None
    if asks_processor and not library.suits_processor():
        raise _refuse_processor(manifest)
    return library
