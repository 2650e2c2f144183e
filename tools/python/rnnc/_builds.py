"""From a model's source to a loaded program, by way of the caches or the compiler."""

import functools
import hashlib
import json
import re
from pathlib import Path
from typing import NamedTuple

from rnnc import _native
from rnnc._cache import Cache
from rnnc._compiler import SHARED, compile_to, find_compiler, runs_in_process
from rnnc._errors import CompileError, LoadError
from rnnc._forks import temporary_folder
from rnnc._library import open_library
from rnnc._options import Flags
from rnnc._package import Package, read_manifest
from rnnc._program import Program
from rnnc._source import Source


class _Build(NamedTuple):
    package: Package
    warnings: list[str]

    def encode(self) -> bytes:
        """A line of JSON, the library and the weights. Only this release will read them."""
        manifest, library, weights = self.package
        line = json.dumps([manifest, self.warnings, len(library)]).encode()
        return b"".join([line, b"\n", library, weights])

    @classmethod
    def decode(cls, data: bytes) -> "_Build":
        start = data.index(b"\n") + 1
        manifest, warnings, size = json.loads(data[:start])
        return cls(Package(manifest, data[start : start + size], data[start + size :]), warnings)


def _compile(source: Source, flags: Flags) -> _Build:
    runs_here = runs_in_process(flags)
    with temporary_folder() as folder:
        warnings = compile_to(folder, source, flags | SHARED if runs_here else flags)
        patterns = ("*.so", "*.weights") if runs_here else ()
        files = [path.read_bytes() for pattern in patterns for path in folder.glob(pattern)]
        package = Package(read_manifest(next(folder.glob("*.json"))), *files)
    # Those about the files do not concern a user who never sees them.
    return _Build(package, [text for text in warnings if not text.startswith(str(folder))])


@functools.cache
def _identify_processor() -> list[str]:
    """What decides the target `native`, and whether code for any other target runs here."""
    keys = "vendor_id|cpu family|model|stepping|flags|Features|CPU (?:implementer|part)|isa|uarch"
    text = Path("/proc/cpuinfo").read_text(errors="replace")
    return sorted(set(re.findall(rf"^(?:{keys})\s*:.*", text, re.MULTILINE)))


def _identify_compiler() -> tuple[object, ...]:
    """Two builds may have one version, so the file's place, size and time stand for it too."""
    path = find_compiler().resolve()
    status = path.stat()
    return _native.VERSION, str(path), status.st_size, status.st_mtime_ns


def _compile_once(source: Source, flags: Flags, request: object) -> _Build:
    cache = Cache.find()
    try:
        facts = (request, _identify_processor(), _identify_compiler())
    except OSError:
        cache = None
    if cache is None:
        return _compile(source, flags)
    key = hashlib.sha256(ascii(facts).encode()).hexdigest()
    if data := cache.read(key):
        return _Build.decode(data)
    build = _compile(source, flags)
    cache.write(key, build.encode())
    return build


def _load(build: _Build) -> Program:
    package, library = build.package, None
    if package.library:
        try:
            library = open_library(package)
        except LoadError as error:
            raise CompileError(f"cannot load the compiled model: {error}") from None
        if package.weights and (status := library.load_weights(package.weights)):
            raise CompileError(f"cannot load the compiled model: {_native.status_text(status)}")
    return Program(package.manifest, library, build.warnings)


# Equal models share one copy of the code and one pool of threads. A worker that unpickles a model
# for each task also compiles it only once, even if it has no disk for the cache.
_RECENT_COUNT = 4
_recent: dict[object, Program] = {}


def get_program(source: Source, flags: Flags) -> Program:
    # No lock, which a fork could inherit held: at worst, two threads both compile.
    request = (source.digest, *sorted(item for item in flags.items() if item[1]))
    known = _recent.pop(request, None)
    program = _recent[request] = known or _load(_compile_once(source, flags, request))
    for stale in list(_recent)[:-_RECENT_COUNT]:
        _recent.pop(stale, None)
    return program
