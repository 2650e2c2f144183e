from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

VERSION: str
UNFIT: int
UNEVEN: int

Description: TypeAlias = tuple[
    tuple[tuple[str, str, int, tuple[int, ...]], ...],  # Each input's name, kind, size and axes.
    tuple[np.dtype[Any], ...],  # The types of the outputs.
    tuple[int, ...],  # The least extent of each dim.
    int,  # The bytes of a state.
    int,  # The threads of a call.
    Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]],  # Allocates an output.
]

class Library:
    def __new__(
        cls, code: bytes, name: str, fingerprint: str, description: Description, /
    ) -> Library: ...
    def suits_processor(self) -> bool: ...
    def load_weights(self, blob: bytes, /) -> int: ...
    def call(
        self, feeds: object, state: bytearray | None, seed: int, /
    ) -> list[NDArray[Any]] | int: ...
    def flush(
        self, feeds: object, state: bytearray | None, seed: int, /
    ) -> list[NDArray[Any]] | int: ...
    def call_batch(
        self, feeds: object, addresses: bytes, seed: int, /
    ) -> list[NDArray[Any]] | int: ...
    def list_addresses(self, states: tuple[bytearray, ...], /) -> bytes: ...
    def reset(self, state: bytearray, /) -> None: ...

def status_text(status: int, /) -> str: ...
def list_absent_extensions() -> list[str]: ...
