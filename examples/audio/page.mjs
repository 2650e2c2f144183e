// Sends a recording through the denoiser in an AudioWorklet, to hear it and to draw it.
// docs/audio.md has the command that makes out/. Then serve this folder, as with
// `python3 -m http.server --bind 127.0.0.1`.

import { description } from "./out/denoiser.mjs";

const { latency, sampleRate } = description;
const find = (id) => document.getElementById(id);
const download = async (path) => (await fetch(path)).arrayBuffer();

/** A worklet cannot fetch, so it is sent the module's bytes. */
async function addDenoiser(context) {
  await context.audioWorklet.addModule("processor.mjs");
  const processorOptions = { wasm: await download("out/denoiser.wasm") };
  const mono = { channelCount: 1, channelCountMode: "explicit", outputChannelCount: [1] };
  const node = new AudioWorkletNode(context, "denoiser", { processorOptions, ...mono });
  node.connect(context.destination);
  return node;
}

function play(buffer, target) {
  const source = new AudioBufferSourceNode(target.context, { buffer });
  source.connect(target);
  source.start();
  return source;
}

/** Runs as fast as it can, and drops the delay, so that the result lines up with the recording. */
export async function denoise(buffer) {
  const context = new OfflineAudioContext(1, buffer.length + latency, sampleRate);
  play(buffer, await addDenoiser(context));
  return (await context.startRendering()).getChannelData(0).subarray(latency);
}

function draw(canvas, samples) {
  const { width, height } = canvas;
  const pen = canvas.getContext("2d");
  pen.clearRect(0, 0, width, height);
  pen.fillStyle = getComputedStyle(canvas).color;
  for (let x = 0; x < width; x++) {
    const part = samples.subarray((x * samples.length) / width, ((x + 1) * samples.length) / width);
    const peak = part.reduce((most, sample) => Math.max(most, Math.abs(sample)), 0);
    const bar = Math.max(1, peak * height);
    pen.fillRect(x, (height - bar) / 2, 1, bar);
  }
}

// The browser resamples whatever it decodes or plays to and from the model's rate.
const live = new AudioContext({ sampleRate });
let denoiser, playing;
export let recording;

async function open(name, bytes) {
  try {
    recording = await live.decodeAudioData(await bytes);
    draw(find("before"), recording.getChannelData(0));
    draw(find("after"), await denoise(recording));
    const delay = ((1000 * latency) / sampleRate).toFixed(1);
    find("status").textContent = `${name} is ready. The denoiser delays it by ${delay} ms.`;
  } catch (error) {
    find("status").textContent = `Cannot use ${name}: ${error.message}`;
  }
}

async function listen(isClean) {
  await live.resume();
  denoiser ??= addDenoiser(live);
  const target = isClean ? await denoiser : live.destination;
  playing?.stop();
  playing = play(recording, target);
}

find("noisy").onclick = () => listen(false);
find("clean").onclick = () => listen(true);
find("file").onchange = ({ target: { files } }) => files[0] && open(files[0].name, files[0].arrayBuffer());
open("noisy.wav", download("noisy.wav"));
