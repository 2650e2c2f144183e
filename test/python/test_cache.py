import os
import resource
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import rnnc
from harness import RNNC, run
from models import from_text
from rnnc import _builds, _cache, _compiler

WITH_PACKAGE = {"PYTHONPATH": str(Path(rnnc.__file__).parents[1])}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, in a process that remembers no compile by itself."""
    monkeypatch.setenv("RNNC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(_builds, "_recent", Forgetful())
    return tmp_path / "cache"


class Forgetful(dict):
    def __setitem__(self, key, value):
        pass


@pytest.fixture
def processes(monkeypatch):
    """The commands that have been started."""
    started, start = [], subprocess.Popen

    def record(words, **options):
        started.append(words)
        return start(words, **options)

    monkeypatch.setattr(subprocess, "Popen", record)
    return started


@pytest.fixture
def scale(tmp_path):
    def save(gain):
        text = "m (float[2] x) => (float[2] y) { y = Mul(x, W) }"
        return from_text(tmp_path / "m.onnx", text, W=np.float32([gain, 1]))

    return save


@pytest.fixture
def is_compiled(scale, processes):
    """Whether getting a model with that gain started the compiler."""

    def check(gain=2, path=None, **options):
        processes.clear()
        model = rnnc.compile(path or scale(gain), **options)
        assert model.run(None, {"x": [1, 1]})[0].tolist() == [gain, 1]
        return bool(processes)

    return check


def test_each_model_and_set_of_options_is_compiled_once(is_compiled):
    requests = [{}, {"gain": 3}, {"target": "x86-64"}, {"external_weights": True}]
    assert all(is_compiled(**x) for x in requests)
    _compiler._describe_target.cache_clear()
    assert not any(is_compiled(**x) for x in [*requests, {"step_batch": False}])


def test_external_data_is_a_part_of_the_model(is_compiled, scale, tmp_path):
    path = tmp_path / "split.onnx"
    onnx.save(onnx.load(scale(2)), path, save_as_external_data=True, location="w", size_threshold=0)
    assert is_compiled(2, path) and not is_compiled(2, path)
    (tmp_path / "w").write_bytes(np.float32([5, 1]).tobytes())
    assert is_compiled(5, path)


def test_another_processor_or_build_of_the_compiler_compiles_again(
    is_compiled, monkeypatch, tmp_path
):
    assert any("flags" in line for line in _builds._identify_processor())
    (command := tmp_path / "rnnc").write_text(f'#!/bin/sh\nexec "{RNNC}" "$@"\n')
    monkeypatch.setattr(_builds, "find_compiler", lambda: command)
    assert is_compiled() and not is_compiled()
    os.utime(command, (0, 0))
    assert is_compiled()
    monkeypatch.setattr(_builds, "_identify_processor", lambda: ["flags : sse2"])
    assert is_compiled()


def test_warnings_come_again_and_refusals_are_not_kept(cache, processes, tmp_path):
    text = "m (float[8] x) => (float[8] y) { y = RandomNormalLike(x) }"
    path = from_text(tmp_path / "m.onnx", text)
    for _ in range(2):
        with pytest.warns(rnnc.CompileWarning, match="random"):
            rnnc.compile(path)
    assert len(processes) == 1
    with pytest.raises(rnnc.CompileError):
        rnnc.compile(path, weights="f8")
    assert len(list(cache.iterdir())) == 1


def test_a_damaged_misplaced_or_unprotected_entry_is_replaced(cache, is_compiled):
    is_compiled(3)
    (other,) = cache.iterdir()
    is_compiled()
    (entry,) = set(cache.iterdir()) - {other}
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-900], whole[:-900] + bytes([1] * 900), other.read_bytes()):
        entry.write_bytes(damaged)
        assert is_compiled() and entry.read_bytes() == whole
    entry.chmod(0o666)
    assert is_compiled() and not is_compiled()


def test_the_entry_used_longest_ago_goes_first(cache, is_compiled, monkeypatch):
    is_compiled(2)
    (entry,) = cache.iterdir()
    os.utime(entry, (1, 1))
    monkeypatch.setenv("RNNC_CACHE_SIZE", f"{2.5 * entry.stat().st_size / 1024} kB")
    is_compiled(3)
    (other,) = set(cache.iterdir()) - {entry}
    os.utime(other, (2, 2))
    assert not is_compiled(2) and is_compiled(4)
    assert len(list(cache.iterdir())) == 2 and entry.exists() and not other.exists()

    monkeypatch.setenv("RNNC_CACHE_SIZE", "100")  # What cannot fit pushes nothing out.
    assert is_compiled(5) and len(list(cache.iterdir())) == 2
    monkeypatch.setenv("RNNC_CACHE_SIZE", "1G")
    monkeypatch.setattr(_cache, "_MOST_ENTRIES", 1)
    assert is_compiled(5) and len(list(cache.iterdir())) == 1


def test_only_its_own_abandoned_files_are_removed(cache, is_compiled):
    cache.mkdir()
    abandoned, busy = (cache / f"{'0' * 64}.rnnc.{x}" for x in "ab")
    for path in (abandoned, cache / "notes.rnnc"):
        path.touch()
        os.utime(path, (0, 0))
    busy.touch()
    is_compiled()
    assert not abandoned.exists() and busy.exists() and (cache / "notes.rnnc").exists()


def test_the_environment_moves_or_disables_it(is_compiled, monkeypatch, tmp_path):
    monkeypatch.delenv("RNNC_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for place, folder in ((tmp_path / "xdg", "xdg"), ("relative", ".cache")):
        monkeypatch.setenv("XDG_CACHE_HOME", str(place))
        assert is_compiled()
        (entry,) = (tmp_path / folder / "rnnc").iterdir()
        modes = [stat.S_IMODE(x.stat().st_mode) for x in (entry, entry.parent)]
        assert modes == [0o600, 0o700]
    shutil.rmtree(tmp_path / ".cache")
    monkeypatch.setenv("RNNC_CACHE_SIZE", "0")
    assert is_compiled() and is_compiled() and not (tmp_path / ".cache").exists()
    monkeypatch.setenv("RNNC_CACHE_SIZE", "plenty")
    with pytest.raises(rnnc.Error, match="RNNC_CACHE_SIZE is 'plenty'"):
        is_compiled()


def test_a_folder_that_cannot_be_made_is_no_error(cache, is_compiled):
    cache.write_text("a file")
    assert is_compiled() and is_compiled()


def test_a_full_disk_leaves_no_file(cache):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        _cache.Cache.find().write("0" * 64, bytes(1000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(cache.iterdir())


def test_processes_share_it(cache, scale, is_compiled):
    script = f"import rnnc; print(rnnc.compile({str(scale(2))!r}).run(None, {{'x': [1, 1]}})[0])"

    def start(_):
        return run(sys.executable, "-c", script, env=os.environ | WITH_PACKAGE).stdout

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(start, range(3))) == {"[2. 1.]\n"}
    assert len(list(cache.iterdir())) == 1 and not is_compiled()


def test_readers_never_see_half_an_entry_while_others_write_and_evict(cache):
    store = _cache.Cache(cache, 250_000)

    def use(turn):
        key, data = f"{turn % 3:064}", bytes([turn % 3]) * 100_000
        store.write(key, data)
        return store.read(key) in (data, None)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(use, range(120)))
    assert len(list(cache.iterdir())) <= 2


def test_from_torch_keeps_only_its_check_and_its_result(cache, processes):
    import torch

    module, options = torch.nn.GRU(3, 4), {"free_axes": {"input": {0: "time"}}, "weights": "f16"}
    for compiles in (2, 0):
        processes.clear()
        rnnc.from_torch(module, torch.randn(5, 1, 3), **options)
        assert sum(Path(words[0]).name == "rnnc" for words in processes) == compiles
        assert len(list(cache.iterdir())) == 2
