"""examples/audio. docs/audio.md runs its firmware."""

import runpy
import shutil
import wave

import numpy as np
import pytest

from browser import open_page
from harness import ROOT, rnnc

EXAMPLE = ROOT / "examples/audio"
BLOCKS = ["--stream", "x=1", "--fixed-delay", "--dim", "steps=128"]


def read(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 2**15


@pytest.fixture(scope="module")
def denoised(tmp_path_factory):
    folder, flags = tmp_path_factory.mktemp("out"), ["--stream", "x=1"]
    rnnc("run", EXAMPLE / "denoiser.onnx", *flags, "--input", EXAMPLE / "noisy.wav", "-o", folder)
    return read(folder / "y.wav")


def test_the_noise_is_down_in_a_recording_that_training_never_saw(denoised):
    noisy, clean = runpy.run_path(str(EXAMPLE / "train.py"))["make_recording"]()
    np.testing.assert_allclose(read(EXAMPLE / "noisy.wav"), noisy, atol=2**-15)
    assert 10 * np.log10(np.sum((noisy - clean) ** 2) / np.sum((denoised - clean) ** 2)) > 6


@pytest.mark.parametrize("target", ["native", "cortex-m55"])
def test_blocks_with_a_fixed_delay_give_the_same_file(target, denoised, tmp_path):
    files = [EXAMPLE / "denoiser.onnx", "--input", EXAMPLE / "noisy.wav", "-o", tmp_path]
    rnnc("run", *files, *BLOCKS, "--target", target)
    np.testing.assert_allclose(read(tmp_path / "y.wav"), denoised, atol=2**-15, strict=True)


def test_the_script_trains_and_exports(tmp_path):
    script = runpy.run_path(str(EXAMPLE / "train.py"))
    script["train"].__globals__.update(CLIPS=2, UPDATES=5)
    script["save"](script["train"](), tmp_path)
    assert "16000 Hz" in rnnc("inspect", tmp_path / "denoiser.onnx").stdout


def test_the_page_gives_the_same_samples_in_a_worklet(denoised, tmp_path):
    site = shutil.copytree(EXAMPLE, tmp_path / "site")
    rnnc("compile", site / "denoiser.onnx", "-o", site / "out", "--target", "wasm32", *BLOCKS)
    with open_page(site, tmp_path / "profile") as page:
        page.wait_until("!document.getElementById('status').textContent.startsWith('Loading')")
        assert "noisy.wav is ready" in page.evaluate(
            "document.getElementById('status').textContent"
        )
        script = (
            "import('./page.mjs').then(async (page) => [...await page.denoise(page.recording)])"
        )
        samples = np.array(page.evaluate(script))
        page.take_screenshot(tmp_path / "page.png")
    np.testing.assert_allclose(samples, denoised, atol=1e-4, strict=True)
