"""The service of examples/service, with the model of examples/denoise."""

import contextlib
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np

import rnnc
from harness import ROOT, run

EXAMPLE = ROOT / "examples/service"
connect = runpy.run_path(EXAMPLE / "client.py")["connect"]


@contextlib.contextmanager
def serving():
    environment = os.environ | {"PYTHONPATH": str(Path(rnnc.__file__).parents[1])}
    command = [sys.executable, EXAMPLE / "serve.py", "saved", "socket"]
    with subprocess.Popen(command, env=environment) as service:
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


def test_clients_go_on_after_the_service_is_killed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = rnnc.compile(
        ROOT / "examples/denoise/denoise.onnx", state={"h": "next_h", "c": "next_c"}
    )
    model.save("saved", step_batch=True)
    names, readings = ["a", "'); --", "\u00e9"], np.sin(np.arange(18.0)).reshape(6, 3)
    streams = [model.stream() for _ in names]

    def expect(client, reading):
        return streams[client].run(None, {"noisy": [[[reading]]]})[0].item()

    for part in np.split(readings, 2):
        with serving(), contextlib.ExitStack() as stack:
            clients = [stack.enter_context(talking(name)) for name in names]
            for row in part:
                for lines, reading in zip(clients, row, strict=True):
                    print("nan", "warm", reading, sep="\n", file=lines, flush=True)
                for client, lines in enumerate(clients):
                    assert lines.readline().startswith("error: a reading must lie")
                    assert lines.readline().startswith("error: a reading must be a number")
                    assert abs(float(lines.readline()) - expect(client, row[client])) < 1e-5
            with talking("a") as twin:
                assert "connected already" in twin.readline()

    with serving():
        for reading in (0.5, -0.25):
            printed = run(sys.executable, EXAMPLE / "client.py", "socket", "a", reading).stdout
            assert abs(float(printed) - expect(0, reading)) < 1e-5
