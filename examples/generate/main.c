/* Reads a prompt as a chunk, and then samples a letter at a time from the state
 * that the prompt left. docs/generation.md has the commands that build this.
 *
 *   ./generate PROMPT [TEMPERATURE [SEED]] */

#include "fables.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* examples/web/train.py has the same alphabet. */
static const char kAlphabet[] = " abcdefghijklmnopqrstuvwxyz,.";
enum { kClasses = sizeof kAlphabet - 1, kEndings = 3, kMostLetters = 200 };

/* All that a text so far comes to. It is plain data, so a copy forks it. */
typedef struct {
  fables_state state;
  float logits[kClasses]; /* Of the next letter. */
} Text;

static int64_t to_token(char letter) {
  const char *place = strchr(kAlphabet, tolower((unsigned char)letter));
  if (!place) {
    fprintf(stderr, "generate: the model knows only \"%s\"\n", kAlphabet);
    exit(2);
  }
  return place - kAlphabet;
}

/* Takes a prompt and a single letter alike, in as few calls as fit. */
static void feed(Text *so_far, const char *letters, size_t length) {
  static char workspace[FABLES_WORKSPACE_SIZE];
  static rnnc_context context = {.workspace = workspace,
                                 .workspace_size = sizeof workspace};
  int64_t tokens[FABLES_STEPS_MAX];
  float logits[FABLES_STEPS_MAX][kClasses];
  while (length > 0) {
    const size_t steps = length < FABLES_STEPS_MAX ? length : FABLES_STEPS_MAX;
    for (size_t t = 0; t < steps; ++t)
      tokens[t] = to_token(letters[t]);
    const fables_inputs in = {.tokens = tokens, .dims = {.steps = steps}};
    const fables_outputs out = {.logits = (float *)logits};
    const int status = fables_step(&so_far->state, &in, &out, &context);
    if (status != RNNC_OK) {
      fprintf(stderr, "generate: %s\n", rnnc_status_text(status));
      exit(1);
    }
    /* A model that gives only the last token's logits has them in row 0. */
    memcpy(so_far->logits, logits[steps - 1], sizeof so_far->logits);
    letters += steps;
    length -= steps;
  }
}

/* The largest logit after Gumbel noise is a sample of their softmax. */
static char sample(const float *logits, double temperature) {
  int best = 0;
  double highest = -INFINITY;
  for (int token = 0; token < kClasses; ++token) {
    const double uniform = (rand() + 0.5) / (RAND_MAX + 1.0);
    const double score = logits[token] - temperature * log(-log(uniform));
    if (score > highest) {
      highest = score;
      best = token;
    }
  }
  return kAlphabet[best];
}

static int parse(const char *text, double *number) {
  char *end;
  *number = strtod(text, &end);
  return end != text && !*end && *number >= 0 && *number <= 1e9;
}

int main(int argc, char **argv) {
  double temperature = 0.8, seed = 1;
  if (argc < 2 || argc > 4 || (argc > 2 && !parse(argv[2], &temperature)) ||
      (argc > 3 && !parse(argv[3], &seed))) {
    fputs("usage: generate PROMPT [TEMPERATURE [SEED]], with numbers from 0\n",
          stderr);
    return 2;
  }
  srand((unsigned)seed);

  Text prompt;
  fables_reset(&prompt.state);
  feed(&prompt, ". ", 2); /* In training, this came before each sentence. */
  feed(&prompt, argv[1], strlen(argv[1]));

  for (int ending = 0; ending < kEndings; ++ending) {
    Text story = prompt;
    fputs(argv[1], stdout);
    char letter = 0;
    for (int count = 0; count < kMostLetters && letter != '.'; ++count) {
      letter = sample(story.logits, temperature);
      putchar(letter);
      feed(&story, &letter, 1);
    }
    putchar('\n');
  }
  return 0;
}
