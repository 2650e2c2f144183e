"""from_torch with complex numbers. It compares each export with its module, at several lengths."""

import numpy as np
import onnx
import pytest
import torch
from torch import fft, nn
from torch.nn.functional import linear, pad

import rnnc
from rnnc._torch_export import EXPORTERS

TIME = {"x": {-1: "time"}}
HANN = torch.hann_window(16)


@pytest.fixture(autouse=True)
def only_tracing(monkeypatch):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    for method in ("scripting", "torch.export"):
        monkeypatch.delitem(EXPORTERS, method)


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.gains = nn.Parameter(torch.randn(9, 9, dtype=torch.cfloat))

    def forward(self, x):
        return self.function(self, x)


def export(function, shape=(2, 50), free_axes=TIME, **options):
    return rnnc.from_torch(Calling(function), torch.randn(shape), free_axes=free_axes, **options)


def stft(x, n=16, **options):
    return torch.stft(x, n, **{"window": HANN, "return_complex": True} | options)


def test_options_of_stft():
    def spectra(_, x):
        return [
            stft(x),
            stft(x[0], hop_length=5, normalized=True),
            stft(x, center=False, onesided=False),
            stft(x, 21, win_length=16),
            stft(x, 20, win_length=16, center=False, align_to_window=True),
            stft(x, win_length=10, window=None, pad_mode="constant"),
            stft(x, window=torch.hamming_window(16), pad_mode="replicate"),
            stft(x, window=torch.kaiser_window(16), pad_mode="circular"),
            stft(x, return_complex=False),
            stft(torch.complex(x, x.flip(0))),
        ]

    export(spectra)


def test_options_of_istft():
    def signals(_, x):
        z, whole = stft(x) * x[:1, :9, None].sigmoid(), stft(x, onesided=False) * (1 + 2j)
        return [
            torch.istft(z, 16, window=HANN),
            torch.istft(z[0], 16, 4, window=HANN, normalized=True, length=x.shape[-1]),
            torch.istft(z, 17, 3, 16, HANN, onesided=True),
            torch.istft(z, 16, center=False),
            torch.istft(z, 16, win_length=12, length=x.shape[-1] - 7),
            torch.istft(z, 16, length=60),
            torch.istft(whole, 16, window=HANN),
            torch.istft(whole, 16, window=HANN, return_complex=True),
        ]

    export(signals)


def test_transforms():
    def results(_, x):
        z = torch.complex(x, x.flip(2))
        return [
            *(fft.rfft(x, dim=1, norm=norm) for norm in (None, "ortho", "forward")),
            *(fft.irfft(z, dim=-2, norm=norm) for norm in (None, "ortho", "forward")),
            *(f(x, n) for f in (fft.fft, fft.ifft, fft.rfft, fft.irfft) for n in (3, 8)),
            *(f(z, norm="ortho") for f in (fft.fft, fft.ifft, fft.fft2, fft.irfft2)),
            fft.irfftn(fft.rfftn(x, dim=(1, 2)) * 1j, s=x.shape[1:]),
        ]

    export(results, (2, 6, 5), {"x": {0: "batch"}})


def test_a_transform_of_a_free_length():
    def correlation(_, x):
        n = 2 * x.shape[-1]
        return fft.irfft(fft.rfft(x, n).abs() ** 2, n, norm="ortho"), fft.fft(x, norm="forward")

    export(correlation)


def test_frames_that_are_cut_by_unfold():
    def results(_, x):
        sizes = fft.rfft(x.unfold(1, 16, 5) * HANN).abs()
        return nn.functional.instance_norm(sizes.mT), stft(x).unfold(1, 3, 2)

    export(results)


def test_arithmetic():
    def results(net, x):
        z, real = fft.fft(x), x[0] + 5
        w = z.flip(1) + 3j
        return [
            *(z + w, z - w, z * w, z / (w + 20), z + real, real - z, real * z, z / real, 2 - z, -z),
            *(z * 2j, 1j * x, z / (1 + 1j), 3 / (z + 20), torch.add(z, w, alpha=2)),
            *(z**2, w**0.3, w**-1, 2 ** (z / 9), w.sqrt(), w.log(), torch.exp(1j * x), z.sgn()),
            *(z.abs(), w.angle(), z.conj(), z.real, z.imag, torch.polar(real, x)),
            *(z @ net.gains, linear(z, net.gains, net.gains[0]), x.cfloat() @ net.gains.mT),
            torch.einsum("tf,fg->tg", z, net.gains),
            torch.where(x > 0, z, 0),
            z.masked_fill(x > 0, 1j),
            z * torch.tensor(1 + 2j),
        ]

    export(results, (4, 9), {"x": {0: "time"}})


def test_moving_and_changing_elements():
    def results(_, x):
        z = stft(x)
        changed, filled = z.clone(), torch.zeros(z.shape, dtype=z.dtype)
        alias = changed
        alias *= 2j
        alias.imag = alias.imag + 1
        filled[:, :3] = z[:, 2:5]
        return [
            *(z[0, 1:, ::2], z[..., None], z.mT, z.permute(2, 0, 1), z.flatten(0, 1), *z.unbind()),
            *(torch.cat([z, z.abs()], 1), torch.stack((z, z), dim=-1), *z.split(5, 1)),
            *(z.sum(1), z.mean(-1), pad(z, (1, 2), value=1), z.roll(1, 1), z.view(2, 3, 3, -1)),
            torch.view_as_complex(torch.view_as_real(z) + 1),
            changed,
            filled,
        ]

    export(results)


def test_the_phase_of_silence_and_of_the_axes():
    model = export(lambda _, x: torch.complex(x[0], x[1]).angle())
    x = np.float32([[0, -1, 1, 0, 0, -1e-30], [0, 0, 0, 1, -1, -1e-30]])
    np.testing.assert_allclose(model.run(None, {"x": x})[0], np.arctan2(x[1], x[0]), atol=1e-6)


def test_what_is_unsupported_is_named_with_no_further_attempt(monkeypatch):
    monkeypatch.setitem(EXPORTERS, "torch.export", None)
    for name, function in {
        "linalg_inv": lambda net, x: torch.linalg.inv(net.gains) * x[0, 0],
        "tanh": lambda _, x: stft(x).tanh(),
        "fft_ihfft": lambda _, x: fft.ihfft(x),
    }.items():
        with pytest.raises(rnnc.ExportError, match=f"Calling, '{name}' cannot be exported with"):
            export(function)


class Denoiser(nn.Module):
    def __init__(self, keeps_length, center):
        super().__init__()
        self.gru, self.keeps_length = nn.GRU(9, 9, batch_first=True), keeps_length
        self.frames = {"hop_length": 8, "window": torch.hamming_window(16), "center": center}

    def forward(self, x):
        z = torch.stft(x, 16, **self.frames, return_complex=True)
        mask = self.gru(z.abs().log1p().mT)[0].mT
        length = x.shape[-1] if self.keeps_length else None
        return torch.istft(z * mask, 16, **self.frames, length=length)


@pytest.mark.parametrize(("keeps_length", "center"), [(False, True), (True, True), (False, False)])
def test_a_denoiser_streams(keeps_length, center, tmp_path):
    net, path = Denoiser(keeps_length, center), tmp_path / "net.onnx"
    model = rnnc.from_torch(net, torch.randn(1, 64), stream={"x": 1}, onnx_path=path)
    assert {"STFT", "DFT", "Col2Im"} <= {node.op_type for node in onnx.load(path).graph.node}
    x, stream = torch.randn(1, 101), model.stream()
    pieces = [stream.run(None, {"x": chunk})[0] for chunk in x.split(13, 1)] + stream.flush()[:1]
    np.testing.assert_allclose(np.hstack(pieces), net(x).detach(), atol=1e-4, strict=True)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Conv1d(1, 3, 8, 4), nn.ConvTranspose1d(3, 1, 8, 4)
        self.lstm = nn.LSTM(3, 3)

    def forward(self, x):
        length = x.shape[-1]
        skip = self.down(nn.functional.pad(x, (0, -length % 4)))
        frames = self.lstm(skip.permute(2, 0, 1))[0].permute(1, 2, 0)
        return self.up(frames + skip)[..., :length]


def test_a_module_that_reads_its_length_streams_with_no_free_axes_given():
    net = UNet()
    stream = rnnc.from_torch(net, torch.randn(1, 1, 40), stream={"x": 2}).stream()
    x = torch.randn(1, 1, 61)
    pieces = [stream.run(None, {"x": chunk})[0] for chunk in x.split(13, 2)] + stream.flush()[:1]
    np.testing.assert_allclose(np.dstack(pieces), net(x).detach(), atol=1e-4, strict=True)


def test_torchaudio():
    from torchaudio import transforms

    mel = transforms.MelSpectrogram(8000, n_fft=64, n_mels=8, normalized=True)
    model = rnnc.from_torch(mel, torch.randn(2, 200), free_axes={"waveform": {0: "n", 1: "time"}})
    assert model.manifest["sample_rate"] == 8000
    rnnc.from_torch(mel, torch.randn(1, 200), stream={"waveform": 1})

    spectrogram = transforms.Spectrogram(16, pad=3, power=None, normalized="frame_length")
    model = rnnc.from_torch(spectrogram, torch.randn(60), free_axes={"waveform": {0: "time"}})
    assert "sample_rate" not in model.manifest

    inverse, z = transforms.InverseSpectrogram(16, normalized=True), stft(torch.randn(2, 40))
    model = rnnc.from_torch(inverse, z, free_axes={"spectrogram": {-1: "frames"}}, sample_rate=100)
    assert model.manifest["sample_rate"] == 100
    (y,) = model.run(None, {"spectrogram": torch.view_as_real(z)})
    np.testing.assert_allclose(y, inverse(z), atol=1e-5)


@pytest.mark.parametrize("rate", [-1, 16.5, "16k"])
def test_a_sample_rate_is_a_whole_number(rate):
    with pytest.raises(rnnc.ExportError, match="sample_rate must be a whole number"):
        export(lambda _, x: x, sample_rate=rate)
