// Runs on the audio thread, 128 samples at a time, and allocates nothing there.

import { Model } from "./out/denoiser.mjs";

class Denoiser extends AudioWorkletProcessor {
  inputs = { x: null };
  options = { outputs: { y: null } };
  silence = new Float32Array(128);

  constructor({ processorOptions }) {
    super();
    this.stream = new Model(processorOptions.wasm).stream();
  }

  process(inputs, outputs) {
    // Once the source has ended there is no input, but the delayed samples are still to come.
    this.inputs.x = inputs[0][0] ?? this.silence;
    this.options.outputs.y = outputs[0][0];
    this.stream.step(this.inputs, this.options);
    return true;
  }
}
registerProcessor("denoiser", Denoiser);
