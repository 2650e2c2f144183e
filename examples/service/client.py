"""Sends one client's readings to serve.py, and prints the answers."""

import argparse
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
    parser.add_argument("readings", nargs="+")
    options = parser.parse_args()
    with connect(options.socket) as connection, connection.makefile("rw") as lines:
        print(options.name, file=lines)
        for reading in options.readings:
            print(reading, file=lines, flush=True)
            if not (answer := lines.readline()):
                sys.exit("the service has closed the connection")
            print(answer, end="")


if __name__ == "__main__":
    main()
