"""However a model was saved it compiles, and any other file is refused by name."""

import os

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness import Library, assert_close, rnnc

WEIGHTS = np.arange(600, dtype=np.float32)


def make_model(weight):
    port = helper.make_tensor_value_info
    graph = helper.make_graph(
        [helper.make_node("Add", ["x", "w"], ["y"])],
        "g",
        [port("x", weight.data_type, [600])],
        [port("y", weight.data_type, [600])],
        [weight],
    )
    return helper.make_model(graph)


def save_external(path, location, offset=0):
    weight = onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, dims=[600])
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location)
    weight.external_data.add(key="offset", value=str(offset))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(make_model(weight).SerializeToString())
    return path


def check_adds_weights(model, folder, dtype=np.float32):
    inputs = {"x": np.ones(600, dtype)}
    assert_close(Library(model, folder)(inputs), {"y": WEIGHTS.astype(dtype) + 1})


def refusal(model):
    return rnnc("compile", model, "--emit", "layers", status=1).stderr


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "int16", "int64", "uint32"])
def test_typed_lists(tmp_path, dtype):
    number = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    weight = helper.make_tensor("w", number, [600], WEIGHTS.astype(dtype).tolist())
    onnx.save(make_model(weight), tmp_path / "m.onnx")
    check_adds_weights(tmp_path / "m.onnx", tmp_path, dtype)


def test_external_data_at_an_odd_offset(tmp_path):
    (tmp_path / "w.bin").write_bytes(b"abc" + WEIGHTS.tobytes())
    check_adds_weights(save_external(tmp_path / "m.onnx", "./w.bin", 3), tmp_path)


def test_model_and_data_linked_into_a_cache(tmp_path):
    save_external(tmp_path / "blobs/1", "w.bin")
    (tmp_path / "blobs/2").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "view").mkdir()
    (tmp_path / "view/m.onnx").symlink_to("../blobs/1")
    (tmp_path / "view/w.bin").symlink_to("../blobs/2")
    check_adds_weights(tmp_path / "view/m.onnx", tmp_path)


@pytest.mark.parametrize("location", ["../w.bin", "a/../../w.bin", "link.bin", "{}/w.bin"])
def test_external_data_outside_the_folder(tmp_path, location):
    (tmp_path / "w.bin").write_bytes(WEIGHTS.tobytes())
    model = save_external(tmp_path / "model/m.onnx", location.format(tmp_path))
    (tmp_path / "model/link.bin").symlink_to("../w.bin")
    assert "outside the model's folder" in refusal(model)


def test_external_data_beside_a_linked_model(tmp_path):
    (tmp_path / "m.onnx").symlink_to(save_external(tmp_path / "store/m.onnx", "w.bin"))
    (tmp_path / "store/w.bin").write_bytes(WEIGHTS.tobytes())
    check_adds_weights(tmp_path / "m.onnx", tmp_path)


@pytest.mark.parametrize(
    ("location", "offset", "words"),
    [
        ("pipe", 0, "not a regular file"),
        (".", 0, "not a regular file"),
        ("", 0, "not the name of a file"),
        ("w.bin\0.txt", 0, "not the name of a file"),
        ("w.bin", 2**64 - 1, "but that file has only 2400"),
        ("w.bin", -4, "the external offset '-4'"),
    ],
)
def test_external_data_that_is_no_data(tmp_path, location, offset, words):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "w.bin").write_bytes(WEIGHTS.tobytes())
    assert words in refusal(save_external(tmp_path / "m.onnx", location, offset))


def test_external_data_missing_or_short(tmp_path):
    model = save_external(tmp_path / "m.onnx", "w.bin")
    assert "'w.bin', which is missing" in refusal(model)
    (tmp_path / "w.bin").write_bytes(bytes(10))
    assert "2400 bytes from byte 0, but that file has only 10" in refusal(model)
    (tmp_path / "w.bin").write_bytes(b"<!DOCTYPE html>".ljust(3000))
    assert "'w.bin', which is an HTML page" in refusal(model)


def test_folders(tmp_path):
    (tmp_path / "net.onnx").touch()
    assert f"name '{tmp_path}/net.onnx'" in refusal(tmp_path)
    (tmp_path / "saved_model.pb").touch()
    assert "--saved-model" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"", "empty"),
        (b"\x89HDF\r\n\x1a\n", "Keras"),
        (b"\x18\0\0\0TFL3", "TFLite"),
        (b"PK\x03\x04\x14\0net/data.pkl", "torch.onnx.export"),
        (b"PK\x03\x04\x14\0model.weights.h5", "Keras archive"),
        (b"PK\x03\x04\x14\0net.onnx", "unpack"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"net.onnx".ljust(257, b"\0") + b"ustar", "tar archive"),
        (b'\x08\0\0\0\0\0\0\0{"w": 1}', "safetensors"),
        (b"\x08\x01\x12\x09\x0a\x07\x22\x05serve", "--saved-model"),
        (b"\x14\0\0\0ORTM", "ONNX Runtime's own"),
        (b'{"ir_version": "8"}', "as JSON"),
        (b"<\n  ir_version: 8\n>", "as text"),
        (b"404: Not Found", "download it again"),
        (bytes(99), "unfinished download"),
        (numpy_helper.from_array(WEIGHTS).SerializeToString(), "a tensor, not a model"),
        (b"\x80\x02}q", "pickle"),
        (b"version https://git-lfs", "git lfs pull"),
        (b"\n<HTML>", "HTML"),
        (b"plain text", "not an ONNX model"),
        (make_model(numpy_helper.from_array(WEIGHTS, "w")).SerializeToString()[:999], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files(tmp_path, contents, words):
    (tmp_path / "m.onnx").write_bytes(contents)
    assert words in refusal(tmp_path / "m.onnx")
