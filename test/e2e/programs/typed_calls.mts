// Uses the declarations of the tagger, compiled without and with --state.

import * as plain from "./plain.mjs";
import * as stateful from "./stateful.mjs";

const inputs = { tokens: [1, 2], lengths: Int32Array.of(1, 1) };
const model = await plain.load({ wasm: fetch("net.wasm") });
const scores: Float32Array = model.run({ ...inputs, h: [] }, { dims: { time: 1 } }).scores;
// @ts-expect-error: h is missing.
model.run(inputs);
// @ts-expect-error: there is no such dim.
model.run({ ...inputs, h: [] }, { dims: { batch: 1 } });
// @ts-expect-error: there is no state.
model.stream();

const stream = new stateful.Model(new ArrayBuffer(0)).stream();
stream.step(inputs, { outputs: { scores } });
stream.flush(inputs, { outputs: { scores } });
stream.state.h.fill(0);
stream.restore(stream.save());
// @ts-expect-error: the state is not an output.
stream.step(inputs).hn;
