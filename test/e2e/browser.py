"""Shows a folder in headless Chromium, and drives the page over the DevTools protocol."""

import base64
import functools
import json
import os
import select
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import IO, Any

CHROMIUM = os.environ.get("CHROMIUM", "chromium-headless-shell")
FLAGS = [
    "--no-sandbox",  # It cannot start with one as root, and sees only our own files.
    "--disable-gpu",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=800,520",
    "--remote-debugging-pipe",
]
TIMEOUT_SECONDS = 120


class Page:
    def __init__(self, requests: IO[bytes], answers: IO[bytes], url: str) -> None:
        self.requests, self.answers, self.unread = requests, answers, b""
        self.session: dict[str, str] = {}
        self.events: set[str] = set()
        self.problems: list[Any] = []
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Log", "Runtime"):
            self.send(f"{domain}.enable")
        self.send("Page.navigate", url=url)
        while "Page.loadEventFired" not in self.events:
            self.receive()

    def receive(self) -> Any:
        while b"\0" not in self.unread:
            assert select.select([self.answers], [], [], TIMEOUT_SECONDS)[0], "Chromium is silent"
            more = self.answers.read(1 << 16)
            assert more, "Chromium has ended"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        self.events.add(message.get("method"))
        if message.get("method") in ("Log.entryAdded", "Runtime.exceptionThrown"):
            self.problems.append(message["params"])
        return message

    def send(self, method: str, **parameters: Any) -> Any:
        request = {"id": 1, "method": method, "params": parameters, **self.session}
        self.requests.write(json.dumps(request).encode() + b"\0")
        while "id" not in (answer := self.receive()):
            pass
        assert "result" in answer, answer
        return answer["result"]

    def evaluate(self, script: str) -> Any:
        answer = self.send(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def list_problems(self) -> list[Any]:
        """Return what the browser has complained of, such as bad SVG or a refused load."""
        self.evaluate("new Promise(requestAnimationFrame)")
        return self.problems

    def wait_until(self, condition: str) -> None:
        self.evaluate(f"new Promise((done) => setInterval(() => ({condition}) && done(), 20))")

    def type(self, text: str) -> None:
        for character in text:
            self.send("Input.insertText", text=character)

    def take_screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.send("Page.captureScreenshot")["data"]))


@contextmanager
def open_page(folder: Path, profile: Path) -> Iterator[Page]:
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    # Chromium reads requests from file 3, and answers on file 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", CHROMIUM, *FLAGS]
    pipe = subprocess.PIPE
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        subprocess.Popen(
            [*command, f"--user-data-dir={profile}"], stdin=pipe, stdout=pipe, bufsize=0
        ) as chromium,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert chromium.stdin and chromium.stdout
        try:
            yield Page(chromium.stdin, chromium.stdout, f"http://127.0.0.1:{server.server_port}/")
        finally:
            chromium.terminate()
            server.shutdown()
