"""The service of examples/service."""

import asyncio
import contextlib
import json
import runpy
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rnnc
from harness import ROOT
from models import Layer, from_text, noise

EXAMPLE = ROOT / "examples/service"
connect = runpy.run_path(EXAMPLE / "client.py")["connect"]
Service = runpy.run_path(EXAMPLE / "serve.py")["Service"]
SERVE = [sys.executable, EXAMPLE / "serve.py"]


@pytest.fixture(autouse=True)
def place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(rnnc.__file__).parents[1]))


@contextlib.contextmanager
def serving(folder="saved"):
    with subprocess.Popen([*SERVE, folder, "socket"]) as service:
        try:
            yield
        finally:
            service.kill()


@contextlib.contextmanager
def talking(name):
    with connect("socket") as connection, connection.makefile("rw") as lines:
        connection.settimeout(60)
        print(name, file=lines, flush=True)
        yield lines


def ask(name, request):
    command = [sys.executable, EXAMPLE / "client.py", "socket", name, json.dumps(request)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def assert_answers(answer, stream, names, request):
    assert list(answer["outputs"]) == names
    for name, expected in zip(names, stream.run(None, request), strict=True):
        np.testing.assert_allclose(np.ravel(answer["outputs"][name]), expected.ravel(), atol=1e-5)


def reply_at_once(service, requests):
    async def gather():
        replies = (service.reply(key, json.dumps(x).encode()) for key, x in requests.items())
        return dict(zip(requests, await asyncio.gather(*replies), strict=True))

    return asyncio.run(gather())


def test_clients_go_on_after_the_service_is_killed():
    model = rnnc.compile(
        ROOT / "examples/denoise/denoise.onnx", state={"h": "next_h", "c": "next_c"}
    )
    model.save("saved", step_batch=True)
    names, readings = ["a", "'); --", "\u00e9"], np.sin(np.arange(18.0)).reshape(6, 3)
    streams, outputs = [model.stream() for _ in names], [x.name for x in model.get_outputs()]

    for part in np.split(readings, 2):
        with serving(), contextlib.ExitStack() as stack:
            clients = [stack.enter_context(talking(name)) for name in names]
            for row in part:
                requests = [{"noisy": [[[reading]]]} for reading in row]
                for lines, request in zip(clients, requests, strict=True):
                    print("warm", json.dumps(request), sep="\n", file=lines, flush=True)
                for lines, stream, request in zip(clients, streams, requests, strict=True):
                    assert "is not JSON" in json.loads(lines.readline())["error"]
                    assert_answers(json.loads(lines.readline()), stream, outputs, request)
            assert "connected already" in ask("a", requests[0]).stderr

    with serving():
        for request in requests:
            assert_answers(json.loads(ask("a", request).stdout), streams[0], outputs, request)
        assert "there is no input 'x'" in ask("a", {"x": 1}).stderr


def test_a_state_that_cannot_be_read_is_kept_for_a_rollback(tmp_path):
    for seed in (0, 1):
        path = Layer(optional=set(), outputs={"y"}, seed=seed).save(tmp_path / "m.onnx")
        rnnc.compile(path, stream={"x": 0}).save(f"v{seed}")
    stream, request = rnnc.load("v0").stream(), {"x": noise(2, 1, 5).tolist()}
    for _ in range(2):
        with serving("v0"):
            assert_answers(json.loads(ask("a", request).stdout), stream, ["y"], request)
        new = subprocess.run(
            [*SERVE, "v1", "socket"], capture_output=True, text=True, timeout=60, check=False
        )
        assert new.returncode == 1
        assert new.stderr.startswith("states.db: error: cannot go on with the client 'a'")

    # Another service may write to the file while this one runs.
    foreign = rnnc.load("v1").stream().save()
    with serving("v0"), contextlib.closing(sqlite3.connect("states.db")) as store:
        assert ask("a", request).returncode == 0
        with store:
            store.execute("INSERT INTO states VALUES ('b', ?)", [foreign])
        assert "saved by build" in ask("b", request).stderr
        assert store.execute("SELECT state FROM states WHERE name = 'b'").fetchone() == (foreign,)


@pytest.mark.parametrize("step_batch", [False, True])
def test_a_bad_request_fails_no_other_of_its_call(step_batch, tmp_path):
    text = """m (float[n, 2] x, int64 row, float[2] h) => (float[n, 2] y, int64 k, float[2] hn) {
      e = Gather(table, row)  hn = Add(h, e)  y = Mul(x, hn)  k = Neg(row)
    }"""
    path = from_text(tmp_path / "m.onnx", text, table=noise(4, 2))
    model = rnnc.compile(path, state={"h": "hn"}, step_batch=step_batch)
    good = {f"good {i}": {"x": noise(1 + i % 2, 2).tolist(), "row": i} for i in range(4)}
    bad = {
        "outside its table": {"x": [[1.0, 2.0]], "row": 9},
        "given as [3], but the model takes [n, 2]": {"x": [1, 2, 3], "row": 0},
        "the model takes int64": {"x": [[1.0, 2.0]], "row": 0.5},
        "no value is given for 'row'": {"x": [[1, 2]]},
        "no value is given for 'x', 'row'": {},
        "differ in length": {"x": [[1, 2], [3]], "row": 0},
        "'x' must hold only numbers": {"x": [[1, np.nan]], "row": 0},
        "'row' must hold only numbers": {"x": [[1, 2]], "row": None},
        "inputs by name": 0.5,
    }
    service, streams = Service(model, "states.db"), {name: model.stream() for name in good}
    for name in bad | good:
        service.join(name)
    for _ in range(2):
        answers = reply_at_once(service, bad | good)
        for name, request in good.items():
            assert_answers(answers[name], streams[name], ["y", "k"], request)
        for cause in bad:
            assert cause in answers[cause]["error"]
            assert not service.batch[cause].state["h"].any()
    assert {name for (name,) in service.store.execute("SELECT name FROM states")} == good.keys()
    service.store.close()


def test_an_answer_has_none_of_the_padding_of_a_batch(tmp_path):
    text = """m (float[1, 1, time] x) => (float[1, 1, time] y) {
      y = Conv <pads = [2, 2]> (x, W)
    }"""
    model = rnnc.compile(from_text(tmp_path / "m.onnx", text, W=noise(1, 1, 5)), stream={"x": 2})
    service, streams = Service(model, "states.db"), {name: model.stream() for name in "ab"}
    for name in streams:
        service.join(name)
    request = {"x": noise(1, 1, 3).tolist()}
    for names in ("a", "ab"):
        for name, answer in reply_at_once(service, dict.fromkeys(names, request)).items():
            assert_answers(answer, streams[name], ["y", "y_length"], request)
    service.store.close()
