"""A folder of compiled models that all of a user's processes share.

Each entry is one file, named by its key. It appears by a rename and is read whole, so there are no
locks. It starts with a checksum, so one that a crash has damaged is only a miss. Its time of
modification is that of its last use. No failure of the disk is an error: the model is compiled.
"""

import contextlib
import os
import re
import stat
import time
import zlib
from pathlib import Path

from rnnc._errors import Error

_DEFAULT_SIZE = "1G"
# Adding an entry looks at all the others, so their number is bounded too.
_MOST_ENTRIES = 4096
# Nothing else in the folder is ever removed. A file that is being written has a second suffix.
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.rnnc(\.[0-9a-f]+)?")
_ABANDONED_AFTER_SECONDS = 3600


def _read_limit() -> int:
    text = os.environ.get("RNNC_CACHE_SIZE") or _DEFAULT_SIZE
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", text.strip().upper())
    if not match:
        raise Error(f"RNNC_CACHE_SIZE is {text!r}, but must be a size such as 500M, or 0 for none")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def _find_folder() -> Path | None:
    if chosen := os.environ.get("RNNC_CACHE_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()
    # The XDG specification has a relative path ignored. A user may also have no home.
    places = (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache"))
    return next((Path(place, "rnnc") for place in places if os.path.isabs(place)), None)


def _make_private_folder(folder: Path) -> None:
    if not folder.parent.exists():
        _make_private_folder(folder.parent)
    folder.mkdir(0o700, exist_ok=True)


def _compute_checksum(key: str, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(key.encode())).to_bytes(4, "little")


class Cache:
    """A key is 64 hexadecimal digits."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit = folder, limit

    @classmethod
    def find(cls) -> "Cache | None":
        """The cache that the environment asks for, if any."""
        limit, folder = _read_limit(), _find_folder()
        return cls(folder, limit) if limit and folder else None

    def read(self, key: str) -> bytes | None:
        path = self._folder / f"{key}.rnnc"
        try:
            with path.open("rb") as file:
                # The entry holds code that will run, so nobody else may have written it.
                status = os.fstat(file.fileno())
                if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                    return None
                checksum, data = file.read(4), file.read()
        except OSError:
            return None
        if checksum != _compute_checksum(key, data):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return data

    def write(self, key: str, data: bytes) -> None:
        checksum = _compute_checksum(key, data)
        if len(checksum) + len(data) > self._limit:
            return
        draft = self._folder / f"{key}.rnnc.{os.urandom(8).hex()}"
        try:
            _make_private_folder(self._folder)
            draft.touch(0o600, exist_ok=False)
            # Unbuffered, since a forked child would write a buffer's bytes a second time.
            with draft.open("r+b", buffering=0) as file:
                for part in (memoryview(checksum), memoryview(data)):
                    while part:
                        part = part[file.write(part) :]
            draft.replace(self._folder / f"{key}.rnnc")
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()
        with contextlib.suppress(OSError):
            self._trim()

    def _trim(self) -> None:
        """Removes the entries that were used longest ago, and what crashed writers left."""
        entries = []
        for path in self._folder.iterdir():
            # Another process may be removing the same files.
            with contextlib.suppress(OSError):
                if match := _OWN_FILE.fullmatch(path.name):
                    status = path.stat()
                    if not match[1]:
                        entries.append((status.st_mtime_ns, status.st_size, path))
                    elif status.st_mtime < time.time() - _ABANDONED_AFTER_SECONDS:
                        path.unlink()
        total = 0
        for count, (_, size, path) in enumerate(sorted(entries, reverse=True), 1):
            total += size
            if total > self._limit or count > _MOST_ENTRIES:
                with contextlib.suppress(OSError):
                    path.unlink()
