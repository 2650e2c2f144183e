"""Serves a saved model that takes one number at each step and gives one. See docs/service.md.

A client connects to a Unix socket and sends its name on one line. Then it sends a reading on each
line, and gets a line with the model's answer or with an error. The readings that arrive together
share one call of the model. A client's state is stored before it gets its answer, so the service
may be killed at any time, and the client goes on where it was when it connects again.
"""

import argparse
import asyncio
import contextlib
import logging
import sqlite3

import numpy as np

import rnnc

LARGEST_READING = 1e30


class Service:
    def __init__(self, model: rnnc.Model, database: str) -> None:
        (self.port,) = model.get_inputs()
        self.batch = model.batch()
        # For each client that waits, its reading and the answer to come.
        self.waiting: dict[str, tuple[float, asyncio.Future[float]]] = {}
        self.store = sqlite3.connect(database)
        self.store.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS states (name TEXT PRIMARY KEY, state BLOB);""")

    def join(self, name: str) -> None:
        row = self.store.execute("SELECT state FROM states WHERE name = ?", [name]).fetchone()
        stream = self.batch.add(name)
        if row:
            try:
                stream.restore(row[0])
            except rnnc.RunError as error:  # The model has changed its state since then.
                logging.warning("%r starts again: %s", name, error)

    async def predict(self, name: str, reading: float) -> float:
        loop = asyncio.get_running_loop()
        if not self.waiting:
            loop.call_soon(self.step)  # Until then, the other clients that are ready join in.
        answer = loop.create_future()
        self.waiting[name] = (reading, answer)
        return float(await answer)

    def step(self) -> None:
        waiting, self.waiting = self.waiting, {}
        readings, answers = zip(*waiting.values(), strict=True)
        try:
            x = np.reshape(readings, [len(waiting)] + [1] * len(self.port.shape))
            (y,) = self.batch.run(None, {self.port.name: x}, keys=list(waiting))
            with self.store:
                rows = [(name, self.batch[name].save()) for name in waiting]
                self.store.executemany("REPLACE INTO states VALUES (?, ?)", rows)
        except Exception as error:  # These clients lose their connections, and none hangs.
            for answer in answers:
                answer.set_exception(error)
        else:
            for answer, value in zip(answers, y, strict=True):
                answer.set_result(value.item())

    async def reply(self, name: str, line: bytes) -> str:
        try:
            reading = float(line)
        except ValueError:
            return "error: a reading must be a number"
        if not abs(reading) <= LARGEST_READING:  # One NaN would stay in the state for ever.
            return f"error: a reading must lie within {LARGEST_READING:g} of 0"
        return f"{await self.predict(name, reading):.6g}"

    async def talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            name = (await reader.readline()).strip().decode(errors="backslashreplace")
            if name in self.batch:
                writer.write(b"error: a client with this name is connected already\n")
                return
            self.join(name)
            try:
                async for line in reader:
                    writer.write(f"{await self.reply(name, line)}\n".encode())
                    await writer.drain()
            finally:
                self.batch.drop(name)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="what Model.save wrote")
    parser.add_argument("socket", help="the path of the socket to listen on")
    parser.add_argument("--database", default="states.db", help="where the states are kept")
    options = parser.parse_args()
    service = Service(rnnc.load(options.folder), options.database)
    async with await asyncio.start_unix_server(service.talk, options.socket) as server:
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
