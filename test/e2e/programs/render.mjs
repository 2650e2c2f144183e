/** Plays the samples through worklet.mjs, and returns what comes out. */
export async function render(samples) {
  const context = new OfflineAudioContext(1, samples.length, 48000);
  await context.audioWorklet.addModule("worklet.mjs");
  const wasm = await (await fetch("net.wasm")).arrayBuffer();
  const node = new AudioWorkletNode(context, "net", { processorOptions: { wasm } });

  const buffer = context.createBuffer(1, samples.length, context.sampleRate);
  buffer.copyToChannel(Float32Array.from(samples), 0);
  const source = new AudioBufferSourceNode(context, { buffer });
  source.connect(node).connect(context.destination);
  source.start();
  return Array.from((await context.startRendering()).getChannelData(0));
}
