"""Forms of the standard library's tools that survive a fork by another thread.

The child of a fork gets every lock, pipe and exit handler of its parent, but only the thread that
forked. So nothing in the child ever releases or closes what the other threads held.
"""

import contextlib
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")

# A fork waits until no thread holds this, so hold it only for a moment.
delaying_forks = threading.RLock()
os.register_at_fork(
    before=delaying_forks.acquire,
    after_in_parent=delaying_forks.release,
    after_in_child=delaying_forks.release,
)


class cached(Generic[_Value]):
    """`functools.cached_property`, which on Python 3.11 holds one lock for all instances."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: _Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    """`tempfile.TemporaryDirectory`, which a child would delete from under its parent on exit."""
    with delaying_forks:  # On its first use, tempfile holds a lock of its own.
        folder, owner = tempfile.mkdtemp(prefix="rnnc-"), os.getpid()
    try:
        yield Path(folder)
    finally:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)
