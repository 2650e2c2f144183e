"""Sends one client's requests to serve.py, and prints the answers."""

import argparse
import contextlib
import json
import socket
import sys
import time

PATIENCE_SECONDS = 30


def connect(path: str) -> socket.socket:
    """Waits for a service that is still starting."""
    connection, deadline = socket.socket(socket.AF_UNIX), time.monotonic() + PATIENCE_SECONDS
    while connection.connect_ex(path):
        if time.monotonic() > deadline:
            sys.exit(f"no service listens on {path}")
        time.sleep(0.02)
    return connection


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("socket")
    parser.add_argument("name")
    parser.add_argument("requests", nargs="+", help='each is JSON, such as {"x": [[0.5]]}')
    options = parser.parse_args()
    with connect(options.socket) as connection, connection.makefile() as lines:
        connection.sendall(f"{options.name}\n".encode())
        for request in options.requests:
            # If the service has turned the client away, its reason is still there to be read.
            with contextlib.suppress(BrokenPipeError):
                connection.sendall(request.replace("\n", " ").encode() + b"\n")
            if not (answer := lines.readline()):
                sys.exit("the service has closed the connection")
            if error := json.loads(answer).get("error"):
                sys.exit(f"error: {error}")
            print(answer, end="")


if __name__ == "__main__":
    main()
