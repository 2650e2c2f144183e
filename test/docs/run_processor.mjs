// Calls an AudioWorklet's processor on one block of samples. Arguments: its module and a .wasm.

import assert from "node:assert";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [script, wasm] = process.argv.slice(2);
let Processor;
globalThis.AudioWorkletProcessor = class {};
globalThis.registerProcessor = (_, registered) => (Processor = registered);
await import(pathToFileURL(script));

const processor = new Processor({ processorOptions: { wasm: readFileSync(wasm) } });
const output = new Float32Array(128);
processor.process([[]], [[output]]);
processor.process([[output.map((_, i) => Math.sin(i / 4))]], [[output]]);
assert(output.every(Number.isFinite) && output.some((sample) => sample > 0.5));
