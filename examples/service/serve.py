"""Serves any saved model that has a state. See docs/service.md.

A client connects to a Unix socket and sends its name on one line. Each further line is a request:
a JSON object with the model's inputs by name, such as {"x": [[0.5]]}. The answer is one line,
either {"outputs": {"y": [[0.1]]}} or {"error": "..."}. A refused request changes no state.

The requests that arrive together share one call of the model. A client's state is stored before it
gets its answer, so the service may be killed at any time, and the client goes on where it was when
it connects again. A stored state that the model cannot read is never overwritten.
"""

import argparse
import asyncio
import contextlib
import json
import sqlite3
import sys
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rnnc

LARGEST_NUMBER = 1e30
LONGEST_LINE = 2**24

Tensors = dict[str, NDArray[Any]]
Answer = dict[str, Any]


def parse(line: bytes) -> Tensors:
    """Raises ValueError for a bad request. The model itself checks names, shapes and types."""
    try:
        request = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the request is not JSON: {error}") from None
    if not isinstance(request, dict):
        raise ValueError('a request has the inputs by name, as in {"x": [[0.5]]}')
    inputs = {}
    for name, value in request.items():
        try:
            x = inputs[name] = np.array(value)
        except ValueError:
            raise ValueError(f"the rows of {name!r} differ in length") from None
        # One NaN would stay in the state for ever.
        if x.dtype.kind not in "biuf" or not (np.abs(x) <= LARGEST_NUMBER).all():
            raise ValueError(f"{name!r} must hold only numbers within {LARGEST_NUMBER:g} of 0")
    return inputs


class Service:
    def __init__(self, model: rnnc.Model, database: str) -> None:
        self.ports = {port["name"]: port for port in model.manifest["outputs"]}
        self.batch = model.batch()
        # For each client that waits, its inputs and the answer to come.
        self.waiting: dict[str, tuple[Tensors, asyncio.Future[Answer]]] = {}
        self.store = sqlite3.connect(database)
        self.store.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS states (name TEXT PRIMARY KEY, state BLOB);""")
        stream = model.stream()
        for name, state in self.store.execute("SELECT name, state FROM states"):
            try:
                stream.restore(state)
            except rnnc.RunError as error:
                raise rnnc.RunError(
                    f"{database}: error: cannot go on with the client {name!r}: {error}\n"
                    "  note: serve the model that wrote this file, or give another --database "
                    "to start all clients afresh"
                ) from None

    def describe(self, values: list[NDArray[Any]]) -> Answer:
        outputs = dict(zip(self.ports, values, strict=True))
        for name, port in self.ports.items():
            # A batch pads the frames of a stream that gives fewer than the others.
            if (padded := port.get("length_of")) and "time_axis" in self.ports[padded]:
                frames = np.arange(outputs[name].item())
                outputs[padded] = outputs[padded].take(frames, self.ports[padded]["time_axis"])
        return {"outputs": {name: y.tolist() for name, y in outputs.items()}}

    def run_alone(self, name: str, inputs: Tensors) -> Answer:
        try:
            return self.describe(self.batch[name].run(None, inputs))
        except rnnc.RunError as error:
            return {"error": str(error)}

    def run_together(self, requests: dict[str, Tensors]) -> dict[str, Answer]:
        """The requests have inputs of the same names, shapes and types."""
        first = next(iter(requests.values()))
        inputs = {key: np.stack([x[key] for x in requests.values()]) for key in first}
        try:
            outputs = self.batch.run(None, inputs, keys=list(requests))
        except rnnc.RunError:  # No stream has advanced, and only the bad requests should fail.
            return {name: self.run_alone(name, x) for name, x in requests.items()}
        return {name: self.describe([y[i] for y in outputs]) for i, name in enumerate(requests)}

    def step(self) -> None:
        waiting, self.waiting = self.waiting, {}
        groups: dict[object, dict[str, Tensors]] = defaultdict(dict)
        for name, (inputs, _) in waiting.items():
            groups[frozenset((key, x.shape, x.dtype) for key, x in inputs.items())][name] = inputs
        try:
            answers: dict[str, Answer] = {}
            for requests in groups.values():
                answers |= self.run_together(requests)
            with self.store:
                rows = [(x, self.batch[x].save()) for x in answers if "outputs" in answers[x]]
                self.store.executemany("REPLACE INTO states VALUES (?, ?)", rows)
        except Exception as error:  # As on a full disk. These clients lose their connections.
            for _, future in waiting.values():
                future.set_exception(error)
        else:
            for name, (_, future) in waiting.items():
                future.set_result(answers[name])

    async def reply(self, name: str, line: bytes) -> Answer:
        try:
            inputs = parse(line)
        except ValueError as error:
            return {"error": str(error)}
        loop = asyncio.get_running_loop()
        if not self.waiting:
            loop.call_soon(self.step)  # Until then, the other clients that are ready join in.
        future: asyncio.Future[Answer] = loop.create_future()
        self.waiting[name] = (inputs, future)
        return await future

    def join(self, name: str) -> None:
        if name in self.batch:
            raise ValueError("a client with this name is connected already")
        row = self.store.execute("SELECT state FROM states WHERE name = ?", [name]).fetchone()
        self.batch.add(name, row[0] if row else None)

    async def talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def send(answer: Answer) -> None:
            writer.write(f"{json.dumps(answer)}\n".encode())
            await writer.drain()

        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            try:
                name = (await reader.readline()).strip().decode(errors="backslashreplace")
                self.join(name)
                try:
                    async for line in reader:
                        await send(await self.reply(name, line))
                finally:
                    self.batch.drop(name)
            except ValueError as error:  # The client cannot join, or a line is too long.
                await send({"error": str(error)})


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="what Model.save wrote")
    parser.add_argument("socket", help="the path of the socket to listen on")
    parser.add_argument("--database", default="states.db", help="where the states are kept")
    options = parser.parse_args()
    try:
        service = Service(rnnc.load(options.folder), options.database)
    except rnnc.Error as error:
        sys.exit(str(error))
    server = await asyncio.start_unix_server(service.talk, options.socket, limit=LONGEST_LINE)
    async with server:
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
