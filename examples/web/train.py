"""Trains the page's character LSTM on made-up fables, and writes fables.onnx.

The fables come from the small grammar below. Some of the characters that the network reads are
replaced at random, so that it learns to find its way back from words that it does not know.
Training needs only NumPy, and takes about a minute.
"""

import random
import re
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray

Array = NDArray[np.float32]
Tokens = NDArray[np.int64]
Weights = dict[str, Array]

# page.mjs has the same alphabet.
ALPHABET = " abcdefghijklmnopqrstuvwxyz,."
WIDTH, HIDDEN, STEPS, BATCH, UPDATES = 16, 80, 64, 24, 2500
TYPOS = 0.02

GRAMMAR = {
    "sentence": "<who> <did> <where>.|<when>, <who> <took> <what>.|<who> <took> <what> and <did>."
    "|once upon a time, <who> <did> <where>.|<who> said that <what> was <where>."
    "|<who> was too <mood> to <do>, and so it <did>.",
    "who": "the <animal>|the <mood> <animal>|a <mood> <animal>",
    "animal": "fox|crow|hare|wolf|mouse|heron|badger|goat|tortoise|beetle|lion|frog|swan|donkey",
    "mood": "clever|hungry|proud|little|sleepy|patient|young|foolish|quiet|greedy|brave|kind",
    "did": "waited|sang|slept|laughed|ran away|walked home|hid|danced|listened|grew wise",
    "do": "wait|sing|sleep|listen|swim|share|fly|ask for help",
    "took": "found|stole|carried|lost|shared|buried|dreamed of|looked for",
    "what": "the cheese|a golden key|the last apple|some grapes|a jar of honey|the moon|a feather",
    "where": "by the river|under the old oak|in the valley|on the hill|near the mill|in the snow",
    "when": "one morning|at night|in winter|every evening|just before dawn|next day|after the rain",
}

MODEL = f"""
<ir_version: 8, opset_import: ["" : 17], producer_name: "examples/web/train.py">
fables (int64[time, 1] tokens) => (float[time, 1, 1, {len(ALPHABET)}] logits) {{
  x = Gather(E, tokens)
  y = LSTM<hidden_size = {HIDDEN}>(x, W, R, B)
  scores = MatMul(y, V)
  logits = Add(scores, C)
}}
"""


def expand(symbol: str, rng: random.Random) -> str:
    choice = rng.choice(GRAMMAR[symbol].split("|"))
    return re.sub(r"<(\w+)>", lambda part: expand(part[1], rng), choice)


def find_gradients(w: Weights, tokens: Tokens, following: Tokens) -> tuple[float, Weights]:
    """Return the cross-entropy and its gradients. Gates are in ONNX's order."""
    one_hot = np.eye(len(ALPHABET), dtype=np.float32)
    inputs = (w["E"] @ w["W"] + w["B"])[tokens]
    h = np.zeros((STEPS + 1, BATCH, HIDDEN), np.float32)
    c = np.zeros_like(h)
    gates = []
    for t in range(STEPS):
        sums = (inputs[t] + h[t] @ w["R"]).reshape(BATCH, 4, HIDDEN).swapaxes(0, 1)
        i, o, f = 0.5 + 0.5 * np.tanh(0.5 * sums[:3])
        g = np.tanh(sums[3])
        c[t + 1] = f * c[t] + i * g
        h[t + 1] = o * np.tanh(c[t + 1])
        gates.append((i, o, f, g))

    odds = np.exp(h[1:] @ w["V"] + w["C"])
    chances = odds / odds.sum(-1, keepdims=True)
    d_logits = (chances - one_hot[following]) / (STEPS * BATCH)
    d_sums = np.zeros_like(inputs)
    d_h, d_c = np.zeros_like(h[0]), np.zeros_like(c[0])
    for t in reversed(range(STEPS)):
        i, o, f, g = gates[t]
        squashed = np.tanh(c[t + 1])
        d_h = d_h + d_logits[t] @ w["V"].T
        d_c = d_c + d_h * o * (1 - squashed**2)
        d_i, d_o = d_c * g * i * (1 - i), d_h * squashed * o * (1 - o)
        d_f, d_g = d_c * c[t] * f * (1 - f), d_c * i * (1 - g**2)
        d_sums[t] = np.hstack([d_i, d_o, d_f, d_g])
        d_h, d_c = d_sums[t] @ w["R"].T, d_c * f

    over_time_and_batch = ([0, 1], [0, 1])
    d_inputs = np.tensordot(one_hot[tokens], d_sums, over_time_and_batch)
    return float(-np.log2((chances * one_hot[following]).sum(-1)).mean()), {
        "E": d_inputs @ w["W"].T,
        "W": w["E"].T @ d_inputs,
        "R": np.tensordot(h[:-1], d_sums, over_time_and_batch),
        "B": d_inputs.sum(0),
        "V": np.tensordot(h[1:], d_logits, over_time_and_batch),
        "C": d_logits.sum((0, 1)),
    }


def train() -> Weights:
    """Run Adam, with a learning rate that falls to zero."""
    words, rng = random.Random(0), np.random.default_rng(0)
    text = " ".join(expand("sentence", words) for _ in range(20000))
    corpus = np.array([ALPHABET.index(character) for character in text])
    shapes = {
        "E": (len(ALPHABET), WIDTH),
        "W": (WIDTH, 4 * HIDDEN),
        "R": (HIDDEN, 4 * HIDDEN),
        "B": (4 * HIDDEN,),
        "V": (HIDDEN, len(ALPHABET)),
        "C": (len(ALPHABET),),
    }
    w = {name: rng.uniform(-0.1, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}
    w["B"][2 * HIDDEN : 3 * HIDDEN] += 2  # The forget gates start open.
    mean = {name: np.zeros_like(value) for name, value in w.items()}
    square = {name: np.zeros_like(value) for name, value in w.items()}
    for update in range(1, UPDATES + 1):
        at = np.arange(STEPS)[:, None] + rng.integers(len(corpus) - STEPS, size=BATCH)
        typos = rng.integers(len(ALPHABET), size=at.shape)
        tokens = np.where(rng.random(at.shape) < TYPOS, typos, corpus[at])
        bits, gradients = find_gradients(w, tokens, corpus[at + 1])
        rate = 0.015 * (1 - update / UPDATES)
        for name, gradient in gradients.items():
            mean[name] += 0.1 * (gradient - mean[name])
            square[name] += 0.01 * (gradient**2 - square[name])
            spread = np.sqrt(square[name] / (1 - 0.99**update)) + 1e-8
            w[name] -= rate * mean[name] / (1 - 0.9**update) / spread
        if update % 500 == 0:
            print(f"update {update}: {bits:.2f} bits a character")
    return w


def save(w: Weights, path: Path) -> None:
    model = onnx.parser.parse_model(MODEL)
    bias = np.concatenate([w["B"], np.zeros_like(w["B"])])
    tensors = w | {"W": w["W"].T[None], "R": w["R"].T[None], "B": bias[None]}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, n) for n, v in tensors.items())
    onnx.checker.check_model(model)
    onnx.save(model, path)


if __name__ == "__main__":
    save(train(), Path(__file__).with_name("fables.onnx"))
