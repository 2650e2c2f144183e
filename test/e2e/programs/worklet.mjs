import { Model } from "./net.mjs";

registerProcessor(
  "net",
  class extends AudioWorkletProcessor {
    inputs = { x: null };
    options = { outputs: { y: null } };

    constructor({ processorOptions }) {
      super();
      this.stream = new Model(processorOptions.wasm).stream();
    }

    process([[input]], [[output]]) {
      this.inputs.x = input;
      this.options.outputs.y = output;
      if (input) this.stream.step(this.inputs, this.options);
      return true;
    }
  },
);
