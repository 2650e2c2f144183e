import numpy as np
import pytest
import torch
from torch import nn
from torch.jit._script import script
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import rnnc
from rnnc._torch_export import EXPORTERS

STATE = {
    "input_names": ["x", "h0", "c0"],
    "output_names": ["y", "hn", "cn"],
    "state": {"h0": "hn", "c0": "cn"},
}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected.detach().numpy(), atol=1e-5, strict=True)


class Anomaly(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 20, num_layers=2, batch_first=True)
        self.head = nn.Sequential(nn.Linear(20, 8), nn.ReLU(), nn.Linear(8, 3))

    def forward(self, x):
        zeros = torch.zeros(2, x.size(0), 20)
        return self.head(self.lstm(x, (zeros, zeros))[0][:, -1])


def test_zero_states_from_the_inputs_shape():
    net = Anomaly()
    model = rnnc.from_torch(net, torch.randn(4, 10, 3), free_axes={"x": {0: "batch", 1: "time"}})
    x = torch.randn(2685, 6, 3)
    assert_same(model.run(["output"], {"x": x})[0], net(x))


def test_four_bidirectional_layers():
    net = nn.LSTM(10, 20, num_layers=4, bidirectional=True)
    zeros = torch.zeros(8, 3, 20)
    model = rnnc.from_torch(
        net, (torch.randn(5, 3, 10), (zeros, zeros)), free_axes={"input": {0: "time"}}
    )
    x, h, c = torch.randn(17, 3, 10), torch.randn(8, 3, 20), torch.randn(8, 3, 20)
    y, (hn, cn) = net(x, (h, c))
    outputs = model.run(None, {"input": x, "hx_0": h, "hx_1": c})
    for actual, expected in zip(outputs, (y, hn, cn), strict=True):
        assert_same(actual, expected)


class Sentiment(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(500, 16)
        self.rnn = nn.RNN(16, 24, num_layers=2, dropout=0.5, batch_first=True)
        self.dropout, self.head = nn.Dropout(0.3), nn.Linear(24, 1)

    def forward(self, words, hidden):
        y, hidden = self.rnn(self.embedding(words), hidden)
        y = torch.sigmoid(self.head(self.dropout(y.contiguous().view(-1, 24))))
        return y.view(words.size(0), -1)[:, -1], hidden


def test_embedding_dropout_and_last_frame():
    net, hidden = Sentiment(), torch.randn(2, 5, 24)
    example = (torch.randint(500, (5, 12)), torch.zeros(2, 5, 24))
    model = rnnc.from_torch(net, example, free_axes={"words": {1: "time"}})
    assert net.training and net.dropout.training
    words = torch.randint(500, (5, 200))
    outputs = model.run(None, {"words": words, "hidden": hidden})
    assert_same(outputs[0], net.eval()(words, hidden)[0])


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.lstm, self.head = (
            nn.Embedding(60, 8),
            nn.LSTM(8, 32),
            nn.Linear(32, 60),
        )

    def forward(self, tokens, state=None):
        y, state = self.lstm(self.embedding(tokens), state)
        return self.head(y), state


def test_token_lstm():
    net, zeros = Text(), torch.zeros(1, 1, 32)
    example = (torch.randint(60, (7, 1)), (zeros, zeros))
    stream = rnnc.from_torch(net, example, free_axes={"x": {0: "time"}}, **STATE).stream()
    tokens = torch.randint(60, (9, 1))
    parts = [stream.run(None, {"x": part})[0] for part in tokens.split([4, 1, 4])]
    assert_same(np.concatenate(parts), net(tokens)[0])


def test_state_is_fed_back_call_after_call():
    net, zeros = nn.LSTM(10, 20, num_layers=3), torch.zeros(3, 1, 20)
    stream = rnnc.from_torch(net, (torch.randn(1, 1, 10), (zeros, zeros)), **STATE).stream()
    x = torch.randn(6, 1, 10)
    assert_same(np.concatenate([stream.run(None, {"x": f})[0] for f in x.split(1)]), net(x)[0])


class Packed(nn.Module):
    def __init__(self, is_random):
        super().__init__()
        self.is_random = is_random
        self.lstm, self.head = nn.LSTM(4, 12, batch_first=True), nn.Linear(12, 2)
        self.initial = nn.Parameter(torch.randn(2, 1, 1, 12))

    def forward(self, x, lengths):
        if self.is_random:
            state = torch.randn(1, x.size(0), 12), torch.randn(1, x.size(0), 12)
        else:
            state = tuple(self.initial[i].repeat(1, x.size(0), 1) for i in range(2))
        y, (hn, _) = self.lstm(pack_padded_sequence(x, lengths, batch_first=True), state)
        return self.head(pad_packed_sequence(y, batch_first=True)[0]), hn.view(-1, 12)


PACKED = (torch.ones(3, 6, 4), torch.tensor([6, 4, 1]))
PACKED_AXES = {"x": {0: "batch", 1: "time"}, "lengths": {0: "batch"}}


def test_packed_with_learned_states():
    net = Packed(is_random=False)
    model = rnnc.from_torch(net, PACKED, free_axes=PACKED_AXES)
    x, lengths = torch.randn(4, 9, 4), torch.tensor([9, 9, 3, 2])
    outputs = model.run(None, {"x": x, "lengths": lengths})
    for actual, expected in zip(outputs, net(x, lengths), strict=True):
        assert_same(actual, expected)


def test_packed_with_random_states():
    with pytest.warns(rnnc.CompileWarning, match="random"):
        model = rnnc.from_torch(Packed(is_random=True), PACKED, free_axes=PACKED_AXES)
    feeds = dict(zip(PACKED_AXES, PACKED, strict=True))
    assert not np.allclose(model.run(None, feeds, seed=1)[1], model.run(None, feeds, seed=2)[1])


class CellLoop(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTMCell(4, 8), nn.GRUCell(8, 8, bias=False)
        self.rnn = nn.RNNCell(8, 3, nonlinearity="relu")

    def forward(self, x, h):
        state = (h, torch.zeros_like(h))
        frames = []
        for t in range(x.size(0)):
            state = self.lstm(x[t], state)
            h = self.gru(state[0], h)
            frames.append(self.rnn(h))
        return torch.stack(frames)


def test_a_python_loop_keeps_a_free_length():
    net, x, h = CellLoop(), torch.randn(30, 2, 4), torch.randn(2, 8)
    model = rnnc.from_torch(net, (x[:5], h), free_axes={"x": {0: "time"}})
    assert type(net.gru) is nn.GRUCell
    assert_same(model.run(None, {"x": x, "h": h})[0], net(x, h))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("has_state", [False, True])
def test_a_projected_lstm_which_pytorch_cannot_export(has_state):
    flags = {"bidirectional": has_state, "bias": has_state, "batch_first": not has_state}
    net, x = nn.LSTM(4, 8, num_layers=2, proj_size=3, **flags), torch.randn(7, 6, 4)
    state = (torch.randn(4, 6, 3), torch.randn(4, 6, 8)) if has_state else None
    axes = {"input": {0: "time"} if has_state else {0: "batch", 1: "time"}}
    model = rnnc.from_torch(net, (x[:5], state), free_axes=axes)
    feeds = dict(zip((port.name for port in model.get_inputs()), (x, *(state or ())), strict=True))
    assert_same(model.run(None, feeds)[0], net(x, state)[0])


def test_keywords_dicts_streams_and_the_export(tmp_path):
    class Gain(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru = nn.GRU(4, 8)

        def forward(self, audio, *, gain, unused):
            return {"mask": self.gru(audio)[0] * gain, "debug": None}

    net, x = Gain(), torch.randn(12, 1, 4)
    example = {"audio": x[:5], "gain": 2.0, "unused": torch.ones(1)}
    with pytest.warns(rnnc.CompileWarning, match="never reads 'unused'"):
        model = rnnc.from_torch(
            net,
            example,
            free_axes={"audio": {0: "time"}},
            stream={"audio": 0},
            dim={"steps": "..8"},
            onnx_path=tmp_path / "gain.onnx",
        )
    expected, stream = net(x, gain=2.0, unused=None)["mask"], model.stream()
    parts = [stream.run(["mask"], {"audio": part})[0] for part in x.split(8)]
    assert_same(np.concatenate(parts), expected)
    assert_same(rnnc.compile(tmp_path / "gain.onnx").run(None, {"audio": x})[0], expected)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.kept = function, torch.zeros(2)

    def forward(self, x):
        return self.function(self, x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda m, x: x / np.float32(int(x.shape[0])), r"time=13, 'output'\[.*should be"),
        (lambda m, x: m.kept.add_(1) + x, "keeps state in itself"),
        (lambda m, x: nn.functional.dropout(x), "samples at random"),
        (lambda m, x: x.view(10), "cannot be checked with another time"),
    ],
)
def test_an_export_that_would_be_wrong_is_refused(function, message, monkeypatch):
    # torch.export takes seconds to start, and gets some of these right.
    monkeypatch.delitem(EXPORTERS, "torch.export")
    with pytest.raises(rnnc.ExportError, match=message):
        rnnc.from_torch(Function(function), torch.zeros(5, 2), free_axes={"x": {0: "time"}})


def test_falls_back_on_torch_export():
    net, x = Function(lambda m, x: torch.sinh(x) / len(x)), torch.randn(9, 2)
    model = rnnc.from_torch(net, x[:5], free_axes={"x": {0: "time"}})
    assert_same(model.run(None, {"x": x})[0], net(x))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"free_axes": {"y": {0: "time"}}}, r"the inputs are \['x'\]"),
        ({"free_axes": {"x": [0]}}, "must map axes"),
        ({"input_names": ["a", "b"]}, "the example holds 1 tensor, and you gave 2 names"),
        ({"output_names": []}, "the module returns 1 tensor, and you gave 0 names"),
        ({"output_names": "y"}, r"a list of names, as in \['y'\]"),
        ({"state": {"x": "hn"}}, r"the outputs are \['output'\]"),
    ],
)
def test_wrong_names_are_explained(options, message):
    with pytest.raises(rnnc.ExportError, match=message):
        rnnc.from_torch(Anomaly(), torch.randn(4, 10, 3), **options)


@pytest.mark.parametrize(
    ("keyword", "meant"), [("dynamic_axes", "free_axes"), ("output_name", "output_names")]
)
def test_an_unknown_keyword_points_to_a_parameter(keyword, meant):
    with pytest.raises(TypeError, match=f"did you mean '{meant}'"):
        rnnc.from_torch(Anomaly(), torch.randn(4, 10, 3), **{keyword: {}})


def test_an_error_about_an_option_comes_alone(monkeypatch, tmp_path):
    monkeypatch.delitem(EXPORTERS, "torch.export")
    net, example = nn.LSTM(3, 4), (torch.randn(1, 2, 3), (torch.zeros(1, 2, 4),) * 2)
    options = STATE | {"free_axes": {name: {1: "batch"} for name in STATE["input_names"]}}
    with pytest.raises(rnnc.ExportError) as refusal:
        rnnc.from_torch(net, example, onnx_path=tmp_path / "m.onnx", **options)
    error, keywords, _ = str(refusal.value).splitlines()
    assert "a state needs fixed extents" in error and keywords.endswith('dim={"batch": N}')
    assert rnnc.from_torch(net, example, dim={"batch": 1}, **options).stream().state["h0"].size == 4


class Cells(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.lstm = nn.GRUCell(2, 3), nn.LSTMCell(3, 3)

    def forward(self, x):
        h = torch.zeros(x.size(0), 3)
        g, c, frames = torch.zeros_like(h), torch.zeros_like(h), []
        for t in range(x.size(1)):
            h = self.gru(x[:, t], h)
            g, c = self.lstm(h, (g, c))
            frames.append(g)
        return torch.stack(frames, 1)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_script_that_fails_is_to_be_passed_unscripted(monkeypatch):
    monkeypatch.delitem(EXPORTERS, "torch.export")
    net, x = Cells(), torch.randn(1, 4, 2)
    with pytest.raises(rnnc.ExportError, match=r"^the module is TorchScript.*pass it unscripted"):
        rnnc.from_torch(script(net), x)
    with pytest.raises(rnnc.ExportError, match=r"part '0' is TorchScript; try it unscripted"):
        rnnc.from_torch(nn.Sequential(script(net)), x)
    assert_same(rnnc.from_torch(net, x).run(None, {"x": x})[0], net(x))
