// Goes on with what the reader types. docs/targets.md shows how to make out/ and serve this.

// train.py has the same alphabet.
const ALPHABET = " abcdefghijklmnopqrstuvwxyz,.";
const SENTENCES = 2;
const MOST_LETTERS = 200;

const element = (id) => document.getElementById(id);
const text = element("text");

/** Draws a token from the last frame of logits. */
function sample(logits, temperature) {
  const last = logits.subarray(-ALPHABET.length);
  const best = Math.max(...last);
  const odds = last.map((logit) => Math.exp((logit - best) / temperature));
  let left = Math.random() * odds.reduce((sum, value) => sum + value);
  return Math.max(0, odds.findIndex((value) => (left -= value) <= 0));
}

function goOn(stream, prompt, temperature) {
  // The prompt is one chunk, and each new letter is another.
  const tokens = [...`. ${prompt}`.toLowerCase()].map((c) => Math.max(0, ALPHABET.indexOf(c)));
  stream.reset();
  let { logits } = stream.step({ tokens });
  let story = "";
  while (story.length < MOST_LETTERS && story.split(".").length <= SENTENCES) {
    const token = sample(logits, temperature);
    const opensSentence = /(^|\. )$/.test(prompt + story);
    story += opensSentence ? ALPHABET[token].toUpperCase() : ALPHABET[token];
    ({ logits } = stream.step({ tokens: token }));
  }
  return story;
}

function show(suggestion) {
  element("typed").textContent = text.value;
  element("suggestion").textContent = suggestion;
}

function suggest(stream) {
  const start = performance.now();
  const story = goOn(stream, text.value, element("daring").valueAsNumber);
  const milliseconds = performance.now() - start;
  show(story);
  element("status").textContent = `${story.length} letters in ${milliseconds.toFixed(1)} ms`;
}

function takeWord(stream) {
  const [, word, rest] = element("suggestion").textContent.match(/^(\s*\S*)(.*)/);
  text.value += word;
  text.focus();
  if (rest) show(rest);
  else suggest(stream);
}

try {
  const { load } = await import("./out/fables.mjs");
  const stream = (await load()).stream();
  text.oninput = element("again").onclick = element("daring").oninput = () => suggest(stream);
  element("accept").onclick = () => takeWord(stream);
  text.onkeydown = ({ key }) => {
    if (key === "ArrowRight" && text.selectionStart === text.value.length) takeWord(stream);
  };
  suggest(stream);
} catch (error) {
  element("status").textContent = `The model did not load: ${error.message}. See docs/targets.md.`;
}
