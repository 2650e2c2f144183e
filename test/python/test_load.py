import copy
import json
import os
import pickle
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rnnc
from harness import RNNC, assert_close, reference, run
from models import Layer, from_text, noise

LAYER = Layer(optional=set(), outputs={"y"})
FEEDS = LAYER.make_inputs()
WITH_PACKAGE = {"PYTHONPATH": str(Path(rnnc.__file__).parents[1])}


@pytest.fixture(scope="module")
def trainings(tmp_path_factory):
    """Two files with one name and one structure."""
    return [
        Layer(optional=set(), outputs={"y"}, seed=seed).save(
            tmp_path_factory.mktemp("model") / "net.onnx"
        )
        for seed in (0, 5)
    ]


@pytest.fixture(scope="module")
def originals(trainings, tmp_path_factory):
    root = tmp_path_factory.mktemp("saved")
    for index, path in enumerate(trainings):
        run(RNNC, "compile", path, "--shared", "-o", root / str(index))
    run(RNNC, "compile", trainings[0], "--shared", "--external-weights", "-o", root / "external")
    return root


@pytest.fixture
def folder(originals, tmp_path):
    return shutil.copytree(originals / "0", tmp_path / "folder")


@pytest.fixture
def external(originals, tmp_path):
    return shutil.copytree(originals / "external", tmp_path / "external")


def assert_computes(model, path):
    assert_close({"y": model.run(None, FEEDS)[0]}, reference(path, FEEDS))


def refuses(text):
    return pytest.raises(rnnc.LoadError, match=re.escape(text))


def edit_manifest(folder, edit):
    manifest = json.loads((folder / "net.json").read_text())
    edit(manifest)
    (folder / "net.json").write_text(json.dumps(manifest))


def as_first_release(manifest):
    del manifest["draw_counters"], manifest["flush"]
    for port in manifest["inputs"] + manifest["outputs"]:
        port.pop("time_axis", None)


def test_opens_what_save_wrote_without_a_process_or_a_writable_folder(trainings, tmp_path):
    rnnc.compile(trainings[0]).save(tmp_path / "mod\u00e8les [1]")
    np.save(tmp_path / "x.npy", FEEDS["x"])
    script = """import sys, numpy, rnnc
events = set()
sys.addaudithook(lambda event, _: events.add(event))
(y,) = rnnc.load(sys.argv[1]).run(None, {"x": numpy.load("x.npy")})
assert not events & {"subprocess.Popen", "os.mkdir", "tempfile.mkdtemp"}, events
numpy.save("y.npy", y)"""
    run(
        sys.executable,
        "-c",
        script,
        "mod\u00e8les [1]",
        cwd=tmp_path,
        env=os.environ | WITH_PACKAGE,
    )
    assert_close({"y": np.load(tmp_path / "y.npy")}, reference(trainings[0], FEEDS))


@pytest.mark.parametrize(
    ("options", "is_written"),
    [
        ({"target": "aarch64"}, True),
        ({"shared": False}, False),
        ({"target": "sm_80"}, False),
        ({"target": "macos-arm64"}, False),
        ({"target": "armv7-linux-gnueabi"}, False),  # It calls a C compiler's routines.
    ],
)
def test_save_writes_a_shared_library_where_it_can(options, is_written, tmp_path):
    text = "m (double[4] x) => (double[4] y) { y = Mul(x, x) }"
    rnnc.compile(from_text(tmp_path / "m.onnx", text)).save(tmp_path, **options)
    assert (tmp_path / "libm.a").exists() and (tmp_path / "libm.so").exists() == is_written


def test_a_folder_may_be_overwritten_and_loaded_again(trainings, originals, folder):
    models = []
    for index in (0, 1, 0, 1):
        shutil.copytree(originals / str(index), folder, dirs_exist_ok=True)  # In place, as cp does.
        models.append(rnnc.load(folder))
    shutil.rmtree(folder)
    for model, path in zip(models, trainings * 2, strict=True):
        assert_computes(model, path)


def test_threads_load_at_once_and_leave_nothing_open(trainings, originals):
    def count_resources():
        return len(os.listdir("/proc/self/fd")), Path("/proc/self/maps").read_text().count("memfd:")

    def load(index):
        return rnnc.load(originals / str(index % 2)).run(None, FEEDS)[0]

    expected, before = [reference(path, FEEDS) for path in trainings], count_resources()
    with ThreadPoolExecutor(4) as pool:
        for index, y in enumerate(pool.map(load, range(40))):
            assert_close({"y": y}, expected[index % 2])
    assert all(np.less_equal(count_resources(), before))


def test_a_folder_of_several_models_needs_a_name(trainings, folder):
    (folder / "settings.json").write_text("{not even JSON")
    assert_computes(rnnc.load(folder), trainings[0])
    run(RNNC, "compile", trainings[1], "--shared", "--name", "other", "-o", folder)
    assert_computes(rnnc.load(folder, "other"), trainings[1])
    with refuses("holds the models 'net', 'other'; choose one with name="):
        rnnc.load(folder)
    with refuses("there is no model 'third'"):
        rnnc.load(folder, "third")


def test_what_is_no_saved_folder_is_refused(trainings, tmp_path):
    (tmp_path / "list.json").write_text("[]")
    for path, text in {
        tmp_path / "absent": "absent: error: No such file",
        tmp_path: "holds no compiled model",
        trainings[0]: "use rnnc.compile",
    }.items():
        with refuses(text):
            rnnc.load(path)


def test_a_missing_or_damaged_library_is_named(originals, folder):
    library = folder / "libnet.so"
    whole = library.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:-1], b"version https://git-lfs" * 9):
        library.write_bytes(damaged)
        with refuses("libnet.so is cut short, or is not"):
            rnnc.load(folder)
    shutil.copy(originals / "1/libnet.so", folder)
    with refuses("libnet.so and net.json are from different builds"):
        rnnc.load(folder)
    for name in ("libnet.so", "libnet.a"):
        (folder / name).unlink()
        with refuses("libnet.so is missing"):
            rnnc.load(folder)


@pytest.mark.parametrize(
    ("edit", "text"),
    [
        (lambda x: x.update(format_version=2), "has format 2"),
        (lambda x: x.pop("dims"), "net.json is damaged"),
        (lambda x: x["inputs"][0].update(shape=[-9, 1, 5]), "net.json is damaged"),
        (lambda x: x["inputs"][0].update(dtype="float33"), "net.json is damaged"),
        (lambda x: x.clear(), "not a manifest"),
    ],
)
def test_a_damaged_manifest_is_named(folder, edit, text):
    edit_manifest(folder, edit)
    with refuses(text):
        rnnc.load(folder)


@pytest.mark.parametrize(
    "edit",
    [
        lambda x: x["bytes"].update(state=4),
        lambda x: x["bytes"].update(state=x["bytes"]["state"] - 1),
        lambda x: x["state"][0].update(offset=-4),
        lambda x: x["state"][1].update(offset=0),
        lambda x: x["state"][1].update(shape=[1, 1, 90]),
        lambda x: x["state"][1].update(shape=[1, 1, -9]),
    ],
)
def test_a_state_must_fit_its_size(edit, tmp_path):
    path = Layer().save(tmp_path / "net.onnx")
    rnnc.compile(path, state={"h0": "hn", "c0": "cn"}).save(tmp_path)
    edit_manifest(tmp_path, edit)
    with refuses("the fields of the state do not fit"):
        rnnc.load(tmp_path)


@pytest.mark.parametrize("target", ["aarch64", "cortex-m4", "windows-x86-64", "wasm32", "sm_80"])
def test_another_machine_is_refused_by_name(target, tmp_path):
    path = from_text(tmp_path / "m.onnx", "m (float[2] x) => (float[2] y) { y = Neg(x) }")
    rnnc.compile(path).save(tmp_path, target=target)
    with pytest.raises(rnnc.LoadError, match=f"compiled for (the GPU )?{target}"):
        rnnc.load(tmp_path)


def test_an_older_processor_is_told_what_it_lacks(trainings, tmp_path):
    model = rnnc.compile(trainings[0])
    model.save(tmp_path / "v4", target="x86-64-v4", external_weights=True)
    model.save(tmp_path / "any", dispatch="x86-64-v4")
    edit_manifest(shutil.copytree(tmp_path / "v4", tmp_path / "old"), as_first_release)
    script = """import rnnc
rnnc.load("any").run(None, {"x": [[[0] * 5]]})
for folder in ("v4", "old"):
    try:
        rnnc.load(folder)
    except rnnc.LoadError as error:
        print(error)"""
    haswell = ["qemu-x86_64", "-cpu", "Haswell", sys.executable]
    printed = run(*haswell, "-c", script, cwd=tmp_path, env=os.environ | WITH_PACKAGE).stdout
    for name in ("v4", "old"):
        lacks = "this processor lacks avx512f, avx512dq, avx512cd, avx512bw, avx512vl\n"
        assert f"{name}: error: the model was compiled for x86-64-v4, but {lacks}" in printed


def test_a_manifest_of_the_first_release_opens(tmp_path):
    path = Layer(optional=set(), outputs={"hn"}).save(tmp_path / "net.onnx")
    rnnc.compile(path, stream={"x": 0}).save(tmp_path)
    edit_manifest(tmp_path, as_first_release)
    stream = rnnc.load(tmp_path).stream()
    stream.run(None, {"x": FEEDS["x"][:2]})
    stream.restore(stream.save())
    with pytest.raises(rnnc.RunError, match="no answer for an empty chunk"):
        stream.run(None, {"x": FEEDS["x"][:0]})
    assert_close({"hn": stream.run(None, {"x": FEEDS["x"][2:]})[0]}, reference(path, FEEDS))


def test_external_weights_come_from_the_folder_or_the_caller(trainings, external, tmp_path):
    blob = tmp_path / "retrained.weights"
    run(RNNC, "weights", trainings[1], "--for", external / "net.json", "-o", blob)
    own, *others = (rnnc.load(external, weights=x) for x in (None, blob, blob.read_bytes()))
    blob.write_bytes(b"")
    assert_computes(own, trainings[0])
    for other in others:
        assert_computes(other, trainings[1])
    assert_computes(rnnc.compile(trainings[1], external_weights=True), trainings[1])


def test_wrong_weights_are_refused(folder, external, tmp_path):
    blob = (external / "net.weights").read_bytes()
    for damaged in (b"", blob[:100], blob[:99] + b"?" + blob[100:]):
        with refuses("cannot use the given bytes: the weights are damaged"):
            rnnc.load(external, weights=damaged)
    with refuses("saved with external_weights=True"):
        rnnc.load(folder, weights=blob)

    text = "m (float[1, 9] x) => (float[1, 4] y) { y = MatMul(x, W) }"
    other = from_text(tmp_path / "m.onnx", text, W=noise(9, 4))
    run(RNNC, "weights", other, "-o", external / "net.weights")
    with refuses("net.weights: the weights were made for another structure"):
        rnnc.load(external)
    (external / "net.weights").unlink()
    with refuses("net.weights: error: No such file"):
        rnnc.load(external)


def test_a_call_uses_no_more_threads_than_it_may(tmp_path):
    layer = Layer(hidden=256, optional=set(), outputs={"y"})
    path = layer.save(tmp_path / "wide.onnx")
    run(RNNC, "compile", path, "--shared", "--threads", "2", "-o", tmp_path)
    expected = reference(path, FEEDS)
    for threads, started in ((1, 0), (None, 1), (50, 1)):
        model = rnnc.load(tmp_path, threads=threads)
        before = set(os.listdir("/proc/self/task"))
        assert_close({"y": model.run(None, FEEDS)[0]}, expected)
        assert len(set(os.listdir("/proc/self/task")) - before) == started
    with pytest.raises(ValueError, match="threads"):
        rnnc.load(tmp_path, threads=0)


def test_a_loaded_model_is_copied_but_not_pickled_or_saved(trainings, folder, tmp_path):
    model = rnnc.load(folder)
    assert isinstance(model, rnnc.Model)
    for twin in (copy.copy(model), copy.deepcopy(model)):
        assert_computes(twin, trainings[0])
    with pytest.raises(TypeError, match=r"call rnnc\.load\(.*\) in each process"):
        pickle.dumps(model)
    with pytest.raises(rnnc.Error, match="cannot be compiled again"):
        model.save(tmp_path / "again")
