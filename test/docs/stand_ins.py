"""Writes the models that the documentation's examples take for granted."""

import json
import sys
from pathlib import Path

from audio_files import Dice, draw_wavenet
from models import from_text, weights


def save_vad(path: Path) -> None:
    text = """
    vad (float[1, 1, 40] x, float[1, 1, 64] h0, float[1, 1, 64] c0)
        => (float[1, 1, 1] y, float[1, 1, 64] hn, float[1, 1, 64] cn) {
      all, hn, cn = LSTM<hidden_size = 64>(x, W, R, "", "", h0, c0)
      score = MatMul(hn, V)
      y = Sigmoid(score)
    }"""
    from_text(path, text, W=weights(1, 256, 40), R=weights(1, 256, 64), V=weights(64, 1))


def save_tagger(path: Path) -> None:
    text = """
    tagger (float[1, time, 40] x) => (float[time, 1, 1, 5] y) {
      frames = Transpose<perm = [1, 0, 2]>(x)
      all = LSTM<hidden_size = 64>(frames, W, R)
      y = MatMul(all, V)
    }"""
    from_text(path, text, W=weights(1, 256, 40), R=weights(1, 256, 64), V=weights(64, 5))


def save_centred(path: Path) -> None:
    text = """centred (float[1, 8, time] x) => (float[1, 8, time] y) {
      y = Conv<pads = [2, 2]>(x, W)
    }"""
    from_text(path, text, W=weights(8, 8, 5))


def save_wide(path: Path) -> None:
    text = """
    wide (float[50, 1, 40] x) => (float[50, 1, 1, 256] y) {
      y = LSTM<hidden_size = 256>(x, W, R)
    }"""
    from_text(path, text, W=weights(1, 1024, 40), R=weights(1, 1024, 256))


def save_small(path: Path) -> None:
    text = """small (float[time, 1, 16] x) => (float[time, 1, 1, 32] y) {
      y = LSTM<hidden_size = 32>(x, W, R, B)
    }"""
    from_text(path, text, W=weights(1, 128, 16), R=weights(1, 128, 32), B=weights(1, 256))


STAND_INS = {
    "centred": save_centred,
    "small": save_small,
    "tagger": save_tagger,
    "vad": save_vad,
    "wide": save_wide,
}

if __name__ == "__main__":
    for training, name in enumerate(sys.argv[1:]):
        if name.endswith(".nam"):
            Path(name).write_text(json.dumps(draw_wavenet(Dice(0, training))[0]))
        elif name.endswith(".tflite"):
            # Only one page needs LiteRT, which is slow to load.
            from tflite_models import Maker, make_streaming_convolutions

            model = make_streaming_convolutions(Maker(training, "int8"), 8, 8, [3, 3])
            model.sign(["x"], ["y"])
            Path(name).write_bytes(model.to_bytes())
        else:
            STAND_INS[name](Path(f"{name}.onnx"))
