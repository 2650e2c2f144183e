#!/usr/bin/env python3
"""Fit the approximations behind rnnc's exp, gates and softplus, and print their coefficients."""

import numpy as np

from lawson import Doubles, minimax, show


def fit_exp() -> Doubles:
    """e^r = 1 + r + r^2 * P(r), for |r| up to ln(2) / 2.

    The first two terms are exact, so that a slow decay has the right rate.
    """
    r = np.log(2) / 2 * np.linspace(-1, 1, 2000)
    return np.append(minimax(np.vander(r, 6)[:, :-2], np.expm1(r) - r, np.exp(-r)), [1, 1])


def fit_gate() -> Doubles:
    """2^f = (f^2 + a f + b) / (f^2 - a f + b), for |f| up to 1/2."""
    f = np.linspace(0, 0.5, 1000)
    # The equation is the same as a f / (f^2 + b) = ratio, and b is about 25.
    ratio = np.tanh(f * np.log(2) / 2)
    return minimax(np.stack([f, -ratio], 1), ratio * f * f, 1 / (f * f + 25))


def fit_log1p() -> Doubles:
    """ln(1 + y) = y * P(y), for y from 0 to 1, with P(0) = 1."""
    y = np.linspace(1e-6, 1, 2000)
    want = np.log1p(y) / y
    return np.append(minimax(np.vander(y, 9)[:, :-1], want - 1, 1 / want), 1)


if __name__ == "__main__":
    for name, fit in {"exp": fit_exp, "gate": fit_gate, "log1p": fit_log1p}.items():
        show(name, fit().astype(np.float32))
