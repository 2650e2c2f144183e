from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

VERSION: str
UNFIT: int

class Library:
    def __new__(
        cls,
        path: bytes,
        name: str,
        inputs: tuple[tuple[str, str, int, tuple[int, ...]], ...],
        output_types: tuple[np.dtype[Any], ...],
        least_dims: tuple[int, ...],
        threads: int,
        allocate: Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]],
        /,
    ) -> Library: ...
    def call(
        self, feeds: object, state: bytearray | None, seed: int, /
    ) -> list[NDArray[Any]] | int: ...
    def flush(
        self, feeds: object, state: bytearray | None, seed: int, /
    ) -> list[NDArray[Any]] | int: ...
    def reset(self, state: bytearray, /) -> None: ...

def status_text(status: int, /) -> str: ...
