"""Random recurrences whose state is a matrix, as in Mamba, RWKV and mLSTM."""

from differential.arithmetic import reduce
from differential.graph import ONE, Graph, Shape, Value, declare, fixed, require
from differential.layers import time_first
from differential.products import dense


class Matrix:
    """The axes of a state: some shared ones, then channels and rows in either order."""

    def __init__(self, g: Graph, x: Value) -> None:
        heads = (fixed(g.c.between(1, 3)),) if g.c.chance(0.4) else ()
        self.shared, self.channels, self.row = (x.shape[1], *heads), g.size(), g.size()
        self.rows_last = not g.c.chance(0.3)
        order = (self.channels, self.row) if self.rows_last else (self.row, self.channels)
        self.shape: Shape = (*self.shared, *order)

    def spread(self, g: Graph, x: Value, *, along_row: bool) -> Value:
        """Give a vector of the row, or of the channels, the axis that it lacks."""
        return g.unsqueeze(x, x.rank - (along_row == self.rows_last))

    def outer(self, g: Graph, channels: Value, row: Value) -> Value:
        pair = [self.spread(g, channels, along_row=False), self.spread(g, row, along_row=True)]
        shape = (*channels.shape[:-1], *self.shape[-2:])
        return g.add(g.c.pick(["Mul", "MatMul"]), shape, *pair[:: 1 if self.rows_last else -1])

    def read(self, g: Graph, state: Value, row: Value) -> Value:
        """Return a number for each channel."""
        shape, axis = (*self.shared, self.channels), state.rank - 2 + self.rows_last
        if g.c.chance(0.5):
            terms = g.map("Mul", state, self.spread(g, row, along_row=True))
            return reduce(g, g.c.pick(["ReduceMean", "ReduceMax"]), terms, [axis], keep=False)
        row = self.spread(g, g.map("Div", row, float(int(self.row))), along_row=False)
        pair = [state, row] if self.rows_last else [row, state]
        return g.add("Squeeze", shape, g.add("MatMul", state.resized(axis, ONE), *pair), [axis])

    def forget(self, g: Graph, channels: Value, row: Value) -> Value:
        """Return factors between 0 and 1 that broadcast to the state."""
        if g.c.chance(0.5):
            rates = -abs(g.noise(*map(int, self.shape[-2:])))
            step = self.spread(g, g.map("Sigmoid", channels), along_row=False)
            return g.map("Exp", g.add("Mul", (*step.shape[:-2], *self.shape[-2:]), step, rates))
        along_row = g.c.chance(0.5)
        return self.spread(g, g.map("Sigmoid", row if along_row else channels), along_row=along_row)

    def project(self, g: Graph, x: Value, *, along_row: bool) -> Value:
        """Return a vector of the row, or of the channels, for each frame of x."""
        size, heads = self.row if along_row else self.channels, self.shared[1:]
        x = g.map("Tanh", dense(g, x, fixed(int(size) * int((*heads, ONE)[0]))))
        spelled = [0] * (x.rank - 1) + [*map(int, heads), int(size)]
        return g.add("Reshape", (*x.shape[:-1], *heads, size), x, spelled)


def advance(g: Graph, m: Matrix, states: list[Value], frames: list[Value]) -> list[Value]:
    """Return the next states, and then the outputs of a step."""
    (old, *others), (x, v, k, q, *given) = states, frames
    if g.c.chance(0.2):
        v = m.project(g, x, along_row=False)
    keep, fresh = given or (m.forget(g, v, k), m.outer(g, v, k))
    new = g.map("Add", g.map("Mul", old, keep), fresh)
    if g.c.chance(0.3):
        new = g.map("Sub", new, m.outer(g, g.map("Tanh", m.read(g, old, q)), k))
    outputs = [m.read(g, g.c.pick([new, new, old]), q) for _ in range(g.c.between(1, 2))]
    # A second state is of the row, or of the channels, and may feed the output or be fed by it.
    for index, other in enumerate(others):
        feed = g.c.pick([value for value in (k, v, outputs[0]) if value.shape == other.shape])
        others[index] = g.map("Tanh", g.map("Add", other, feed))
        mean = reduce(g, "ReduceMean", other, [other.rank - 1], keep=True)
        outputs[0] = g.map("Mul", outputs[0], other if other.shape == v.shape else mean)
    return [new, *others, *outputs, *[new] * g.c.chance(0.1)]


def matrix_state(g: Graph, x: Value) -> Value:
    """Add a Scan over x, or at times its first step alone."""
    x = time_first(g, x)
    require(not x.shape[1].timed)
    m, time = Matrix(g, x), x.shape[0]
    shapes = [m.shape] + [(*m.shared, g.c.pick([m.row, m.channels]))] * g.c.chance(0.3)
    initial = [g.input(shape) if g.c.chance(0.6) else g.expanded(shape) for shape in shapes]
    sequences = [x, *(m.project(g, x, along_row=along_row) for along_row in (False, True, True))]
    if g.c.chance(0.25):
        sequences += [m.forget(g, *sequences[1:3]), m.outer(g, *sequences[1:3])]

    if not time.timed and g.c.chance(0.25):
        results = advance(g, m, initial, [g.add("Gather", s.shape[1:], s, 0) for s in sequences])
    else:
        body = Graph(g.model, g.c, g)
        body.limit = g.limit
        states = [Value(g.model.name("state"), shape) for shape in shapes]
        frames = [Value(g.model.name("frame"), s.shape[1:]) for s in sequences]
        yielded = advance(body, m, states, frames)
        stacked, backwards = yielded[len(states) :], int(not time.timed and g.c.chance(0.2))
        results = g.node(
            "Scan",
            shapes + [(time, *frame.shape) for frame in stacked],
            *initial,
            *sequences,
            body=body.finish([*map(declare, states + frames)], yielded, True),
            num_scan_inputs=len(frames),
            scan_input_directions=[backwards] * len(frames),
            scan_output_directions=[backwards] * len(stacked),
        )
    pairs = zip(initial, results, strict=False)
    g.model.states += [pair for pair in pairs if pair[0] in g.model.inputs and not g.depth]
    g.pool += results[:-1]
    return results[-1]
