"""Forks twice while a thread compiles the given model. A hang ends in an alarm."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import rnnc

signal.alarm(120)
parent, saved = os.getpid(), pickle.dumps(rnnc.compile(sys.argv[1]))
starting, may_finish = threading.Event(), threading.Event()
make_pipe, communicate = os.pipe, subprocess.Popen.communicate


def make_pipe_slowly() -> tuple[int, int]:
    ends = make_pipe()
    starting.set()
    time.sleep(0.05)
    return ends


def communicate_later(process: "subprocess.Popen[str]") -> tuple[str, str]:
    if os.getpid() == parent:
        may_finish.wait()
    return communicate(process)


os.pipe = make_pipe_slowly
subprocess.Popen.communicate = communicate_later  # type: ignore[assignment, method-assign]
compiling = ThreadPoolExecutor().submit(rnnc.compile, sys.argv[1], name="slow")
starting.wait()

# This child only stays alive, as a pool's worker does, with whatever pipes it was given.
if not (idle := os.fork()):
    signal.alarm(120)
    signal.pause()
try:
    # This one compiles, and then runs its exit handlers.
    if not (busy := os.fork()):
        signal.alarm(60)
        pickle.loads(saved).get_inputs()
        rnnc.compile(sys.argv[1], name="child")
        sys.exit()
    status = os.waitpid(busy, 0)[1]
    may_finish.set()
    assert status == 0
    assert compiling.result(60).manifest["name"] == "slow"
finally:
    if os.getpid() == parent:
        os.kill(idle, signal.SIGKILL)
