"""State-space models with random weights, written as exporters write them: a Scan over time."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from workloads import Form, Tensors

STEPS = 100

# Mamba's recurrence. `rate` and `u` are [time, channels, 1], `into` is [time, 1, state], and
# `out` is [time, state, 1].
SELECTIVE_SCAN = """
  last, read = Scan(zeros, rate, u, into, out) <num_scan_inputs = 4,
      body = cell (h, r, now, b, c) => (next, seen) {
    exponent = Mul(r, poles)  decay = Exp(exponent)  kept = Mul(h, decay)
    drive = Mul(r, now)  added = Mul(drive, b)  next = Add(kept, added)  seen = MatMul(next, c)
  }>"""

# RWKV-7's recurrence. Rows are [time, heads, 1, size], and columns [time, heads, size, 1].
DELTA_RULE = """
  decay = Sigmoid(row_w)  probe = Mul(column_a, small)
  last, y = Scan(zeros, decay, probe, row_b, column_v, row_k, column_r) <num_scan_inputs = 6,
      body = cell (s, w, a, b, v, k, r) => (next, read) {
    kept = Mul(s, w)  found = MatMul(s, a)  erased = Mul(found, b)  written = Mul(v, k)
    partial = Add(kept, erased)  next = Add(partial, written)  read = MatMul(next, r)
  }>"""

MAMBA = f"""
  signal = MatMul(x, w_signal)  gate = MatMul(x, w_gate)
  flipped = Transpose(signal)  batched = Unsqueeze(flipped, first)
  filtered = Conv<group = 384, pads = [3, 0]>(batched, taps)
  mixed = Transpose<perm = [2, 1, 0]>(filtered)  soft = Sigmoid(mixed)  u = Mul(mixed, soft)
  flat = Squeeze(u, third)  low = MatMul(flat, w_low)  steps = MatMul(low, w_rate)
  positive = Softplus(steps)  rate = Unsqueeze(positive, third)
  b_flat = MatMul(flat, w_into)  into = Unsqueeze(b_flat, second)
  c_flat = MatMul(flat, w_out)  out = Unsqueeze(c_flat, third)
  {SELECTIVE_SCAN}
  scanned = Squeeze(read, third)  skipped = Add(scanned, flat)
  opened = Sigmoid(gate)  swish = Mul(gate, opened)  gated = Mul(skipped, swish)
  y = MatMul(gated, w_back)"""

MIN_GRU = """
  logits = MatMul(x, w_gate)  update = Sigmoid(logits)  candidate = MatMul(x, w_new)
  last, states = Scan(zeros, update, candidate) <num_scan_inputs = 2,
      body = cell (h, z, c) => (next, copy) {
    change = Sub(c, h)  step = Mul(z, change)  next = Add(h, step)  copy = Identity(next)
  }>
  y = MatMul(states, w_back)"""


@dataclass(frozen=True)
class StateSpace:
    """The nodes give `y`. Inputs have a first axis for time, which their shapes leave out."""

    group: str
    title: str
    nodes: str
    inputs: dict[str, tuple[int, ...]]
    state: tuple[int, ...]
    weights: dict[str, tuple[int, ...]]
    form: Form = Form.FLOAT

    @property
    def name(self) -> str:
        return f"{self.title}, {STEPS} steps"

    def write(self, folder: Path) -> Tensors:
        random = np.random.default_rng(1)
        inputs = {
            n: random.standard_normal((STEPS, *s), np.float32) for n, s in self.inputs.items()
        }
        constants: Tensors = {
            name: random.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5)
            for name, shape in self.weights.items()
        }
        constants |= {
            "zeros": np.zeros(self.state, np.float32),
            "poles": -random.uniform(0.5, 16, self.state).astype(np.float32),
            "small": np.array(1 / self.state[-1], np.float32),
        }
        constants |= {name: np.array([at]) for at, name in enumerate(["first", "second", "third"])}
        ports = ", ".join(f"float{list(value.shape)} {name}" for name, value in inputs.items())
        model = onnx.parser.parse_model(
            f'<ir_version: 8, opset_import: ["" : 17]> m ({ports}) => (float[] y) {{{self.nodes}}}'
        )
        model.graph.initializer.extend(
            numpy_helper.from_array(value, name)
            for name, value in constants.items()
            if name in self.nodes
        )
        onnx.save(model, folder / "model.onnx")
        return inputs


STATE_SPACES = [
    StateSpace(
        "state-space scans",
        "Mamba's, 384 by 16",
        f"rate = Softplus(steps) {SELECTIVE_SCAN} y = Identity(read)",
        {"steps": (384, 1), "u": (384, 1), "into": (1, 16), "out": (16, 1)},
        (384, 16),
        {},
    ),
    StateSpace(
        "state-space scans",
        "RWKV-7's, 6 heads of 64",
        DELTA_RULE,
        {f"row_{name}": (6, 1, 64) for name in "wbk"}
        | {f"column_{name}": (6, 64, 1) for name in "avr"},
        (6, 64, 64),
        {},
    ),
    StateSpace(
        "state-space layers",
        "Mamba of width 192",
        MAMBA,
        {"x": (192,)},
        (384, 16),
        {"w_signal": (192, 384), "w_gate": (192, 384), "taps": (384, 1, 4), "w_back": (384, 192)}
        | {"w_low": (384, 12), "w_rate": (12, 384), "w_into": (384, 16), "w_out": (384, 16)},
    ),
    StateSpace(
        "state-space layers",
        "minGRU of width 192",
        MIN_GRU,
        {"x": (192,)},
        (192,),
        dict.fromkeys(["w_gate", "w_new", "w_back"], (192, 192)),
    ),
]
