// The program that Node runs a model's .wasm in. It serves the requests that Remote.h lists.
// Arguments: the file, then the symbol of each entry.

import { readFileSync, readSync, writeSync } from "node:fs";

const [path, ...symbols] = process.argv.slice(2);
const { exports } = new WebAssembly.Instance(new WebAssembly.Module(readFileSync(path)));
const { memory } = exports;
const [WRITE, READ, FILL] = [0, 1, 2];
const PAGE_BYTES = 65536;
const MEMORY_END = 2 ** 31 - PAGE_BYTES;

function transfer(move, file, bytes) {
  for (let done = 0; done < bytes.length; ) {
    const moved = move(file, bytes, done, bytes.length - done);
    if (moved === 0) process.exit(0);
    done += moved;
  }
}

function sendWords(...words) {
  transfer(writeSync, 1, new Uint8Array(BigUint64Array.from(words, BigInt).buffer));
}

function getBytes(address, size) {
  const lacking = address + size - memory.buffer.byteLength;
  if (lacking > 0) memory.grow(Math.ceil(lacking / PAGE_BYTES));
  return new Uint8Array(memory.buffer, address, size);
}

function repeat(entry, times, a, b, c, d, e) {
  let result = 0;
  while (times--) result = entry(a, b, c, d, e);
  return result >>> 0;
}

sendWords(exports.__heap_base.value, MEMORY_END);
for (const request = new BigUint64Array(8); ; ) {
  transfer(readSync, 0, new Uint8Array(request.buffer));
  const [kind, first, second, ...rest] = Array.from(request, Number);
  if (kind === WRITE) transfer(readSync, 0, getBytes(first, second));
  else if (kind === READ) transfer(writeSync, 1, getBytes(first, second));
  else if (kind === FILL) getBytes(first, second).fill(rest[0]);
  else sendWords(0, repeat(exports[symbols[first]], second, ...rest), 0);
}
