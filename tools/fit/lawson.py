"""Minimax fitting, and float32 arithmetic as compiled code does it."""

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]


def minimax(basis: Doubles, want: Doubles, scale: Doubles) -> Doubles:
    """Return the c that minimises the largest |basis @ c - want| * scale, by Lawson's method."""
    weights = np.ones_like(want)
    for _ in range(400):
        rows = np.sqrt(weights) * scale
        solution = np.linalg.lstsq(basis * rows[:, None], want * rows, rcond=None)[0]
        weights *= np.abs(basis @ solution - want) * scale
        weights /= weights.sum()
    return solution.astype(np.float64)


def multiply_add(a: Floats, b: Floats, c: Floats, fused: bool) -> Floats:
    product = a.astype(np.float64) * b if fused else a * b
    return (product + c).astype(np.float32)


def show(name: str, coefficients: Floats) -> None:
    print(name, *(f"{c:.9g}" for c in coefficients))
