"""Trains a denoiser for voices, and writes denoiser.onnx and noisy.wav beside this file.

A GRU reads each frame of a spectrogram, and says how much of each bin to keep. The voices and the
noise are made here, so there is nothing to download. Training takes about a minute on one core.
"""

import wave
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import rnnc

Array = NDArray[np.float64]

RATE, POINTS, HOP, HIDDEN = 16000, 256, 128, 64
CLIPS, BATCH, UPDATES = 400, 16, 1600


class Denoiser(nn.Module):
    window: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(POINTS))
        self.encoder = nn.Linear(POINTS // 2 + 1, HIDDEN)
        self.gru = nn.GRU(HIDDEN, HIDDEN, batch_first=True)
        self.decoder = nn.Linear(HIDDEN, POINTS // 2 + 1)

    def forward(self, x: Tensor) -> Tensor:
        spectrum = torch.stft(
            x, POINTS, HOP, window=self.window, pad_mode="constant", return_complex=True
        )
        loudness = torch.log(spectrum.abs() + 0.01).transpose(1, 2)
        frames, _ = self.gru(self.encoder(loudness).tanh())
        mask = self.decoder(frames).sigmoid().transpose(1, 2)
        return torch.istft(spectrum * mask, POINTS, HOP, window=self.window)


def make_voice(rng: np.random.Generator, length: int) -> Array:
    """Syllables with pauses between them. Each has a gliding pitch, and three resonances."""
    pieces: list[Array] = []
    while sum(map(len, pieces)) < length:
        count = int(rng.uniform(0.12, 0.4) * RATE)
        pitch = rng.uniform(100, 280) * np.linspace(1, rng.uniform(0.8, 1.25), count)
        orders = np.arange(1, int(4000 / pitch.max()))[:, None]
        peaks = rng.uniform([300, 900, 2300], [850, 2200, 3200])
        gains = (1 / (1 + ((orders * pitch[0] - peaks) / 120) ** 2)) @ [1, 0.5, 0.2]
        syllable = gains @ np.sin(orders * (2 * np.pi / RATE * pitch.cumsum()))
        pieces.append(np.zeros(int(rng.uniform(0.02, 0.25) * RATE)))
        pieces.append(syllable * np.hanning(count) ** 0.5 * rng.uniform(0.5, 1))
    voice = np.concatenate(pieces)[:length]
    return np.asarray(voice / voice.std())


def make_noise(rng: np.random.Generator, length: int) -> Array:
    """Anything from a hiss to a rumble."""
    hertz = np.fft.rfftfreq(length, 1 / RATE)
    slope = (1 + hertz / 200) ** -rng.uniform(0, 0.8)
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=length)) * slope, length)
    return np.asarray(noise / noise.std())


def make_recording() -> tuple[Array, Array]:
    """Two seconds that training never sees, with the noise and without."""
    rng = np.random.default_rng(1)
    clean = 0.1 * make_voice(rng, 2 * RATE)
    return clean + 0.07 * make_noise(rng, 2 * RATE), clean


def train() -> Denoiser:
    torch.manual_seed(0)
    rng, length = np.random.default_rng(0), 80 * HOP
    voices, noises = (
        torch.tensor(np.array([make(rng, length) for _ in range(CLIPS)]), dtype=torch.float32)
        for make in (make_voice, make_noise)
    )
    net = Denoiser()
    adam = torch.optim.Adam(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, 0.008, pct_start=0.1, total_steps=UPDATES)
    for update in range(1, UPDATES + 1):
        level = 10 ** -(0.7 + torch.rand(BATCH, 1))
        clean = level * voices[torch.randint(CLIPS, [BATCH])]
        noise = level * noises[torch.randint(CLIPS, [BATCH])] * (0.2 + torch.rand(BATCH, 1))
        left = (net(clean + noise) - clean).square().mean(1) / noise.square().mean(1)
        decibels = 10 * left.log10().mean()
        adam.zero_grad()
        decibels.backward()
        adam.step()
        schedule.step()
        if update % 200 == 0:
            print(f"update {update}: noise is down {-decibels.item():.1f} dB")
    return net


def save(net: Denoiser, folder: Path) -> None:
    rnnc.from_torch(
        net,
        torch.randn(1, 8 * HOP),
        free_axes={"x": {1: "time"}},
        output_names=["y"],
        sample_rate=RATE,
        onnx_path=folder / "denoiser.onnx",
    )
    with wave.open(str(folder / "noisy.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.round(make_recording()[0] * 2**15).astype("<i2").tobytes())


if __name__ == "__main__":
    torch.set_num_threads(1)
    save(train(), Path(__file__).parent)
