#!/usr/bin/env python3
"""Fit the rational function behind rnnc's tanh, and print its coefficients.

tanh(x) is approximated by x * P(x^2) / Q(x^2) on [-8, 8]. The fit minimises the largest relative
error by Lawson's reweighting. The square has a bound of its own, just below 64, at which float32
arithmetic gives exactly 1, with and without fused multiply-adds.
"""

import numpy as np

from lawson import Floats, multiply_add, show

DEGREE = 4
RANGE = 8.2
LIMIT = np.float32(8)


def fit() -> tuple[Floats, Floats]:
    """Return P and Q, highest power first, with Q monic."""
    x = RANGE * np.sin(np.linspace(1e-4, np.pi / 2, 4000))
    want = np.tanh(x) / x
    powers = np.vander((x / RANGE) ** 2, DEGREE + 1)
    weights, below = np.ones_like(x), np.ones_like(x)
    for _ in range(400):
        scale = np.sqrt(weights) / (want * below)
        system = np.hstack([powers, -want[:, None] * powers[:, :-1]])
        solution = np.linalg.lstsq(system * scale[:, None], want * scale, rcond=None)[0]
        p, q = solution[: DEGREE + 1], np.append(solution[DEGREE + 1 :], 1)
        below = powers @ q
        weights *= np.abs(powers @ p / below / want - 1)
        weights /= weights.sum()
    units = RANGE ** (2.0 * np.arange(DEGREE + 1)) / q[0]
    return (p * units).astype(np.float32), (q * units).astype(np.float32)


def evaluate(c: Floats, square: Floats, fused: bool) -> Floats:
    high = multiply_add(multiply_add(square, c[0], c[1], fused), square, c[2], fused)
    return multiply_add(high, square * square, multiply_add(square, c[3], c[4], fused), fused)


def main() -> None:
    p, q = fit()
    squares = LIMIT**2 - np.arange(32, dtype=np.float32) * np.float32(2**-18)
    ones = [LIMIT * evaluate(p, squares, f) == evaluate(q, squares, f) for f in (True, False)]
    bound = squares[ones[0] & ones[1]][:1]
    show("P", p)
    show("Q", q)
    show("largest square", bound)
    x = np.linspace(1e-6, LIMIT, 4_000_000, dtype=np.float32)
    square = np.minimum(x * x, bound)
    for fused in (True, False):
        y = x * evaluate(p, square, fused) / evaluate(q, square, fused)
        error = np.abs(y / np.tanh(x.astype(np.float64)) - 1).max()
        print(f"fused {fused}: relative error {error:.2g}, largest value {y.max():.9g}")


if __name__ == "__main__":
    main()
