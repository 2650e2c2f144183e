"""Modules whose export agrees with them on the example, and may not elsewhere."""

import dataclasses
import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import pad, softplus

import rnnc
from rnnc._torch_export import EXPORTERS

pytestmark = pytest.mark.filterwarnings("error::rnnc.CompileWarning")
TIME = {"x": {0: "time"}}


@pytest.fixture(autouse=True)
def prepare(monkeypatch):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    monkeypatch.delitem(EXPORTERS, "torch.export")  # It takes seconds to start.


class Unscriptable(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.gain = function, nn.Parameter(torch.tensor(2.0))

    def forward(self, x, *others):
        return self.function(self, x, *others)


def stored(value):
    buffer = torch.zeros(2)
    buffer[0] = value
    return buffer


def call(model, *tensors):
    names = (port.name for port in model.get_inputs())
    return model.run(None, dict(zip(names, tensors, strict=True)))[0]


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x, n: x * int(n),
        lambda m, x, n: x * n.item() + n,
        lambda m, x, n: x * float(n / 2),
        lambda m, x, n: x * math.exp(n),
        lambda m, x, n: x * int(n.data),
        lambda m, x, n: x * stored(n).sum().item(),
        lambda m, x, n: x * n.reshape(1).tolist()[0],
        lambda m, x, n: x * float(n.numpy()),
        lambda m, x, n: x * float(np.sum(np.asarray(n))),
        lambda m, x, n: x * torch.tensor([n, n]),
        lambda m, x, n: sum(x for _ in range(n)),
        lambda m, x, n: [x, -x][n - 3],
        lambda m, x, n: x if n < 1000 else -x,
        lambda m, x, n: x if torch.equal(n, n * 0) else -x,
        lambda m, x, n: x * bool((x * n).abs().max() < 1000),
    ],
)
def test_an_input_that_is_read_into_python_is_refused(function):
    message = r"(?s)reads a value of .*'n' into Python.*test_torch_check.py:\d+: lambda m, x, n"
    with pytest.raises(rnnc.ExportError, match=message):
        example = (torch.randn(5, 2), torch.tensor(3))
        rnnc.from_torch(Unscriptable(function), example, input_names=["x", "n"])


def test_an_input_that_is_read_through_a_shape_is_refused():
    net = Unscriptable(lambda m, x, n: x * len(x[:n]))
    with pytest.raises(rnnc.ExportError, match="with n=2"):
        rnnc.from_torch(net, (torch.randn(5, 2), torch.tensor(3)), input_names=["x", "n"])


def test_reads_that_decide_nothing_are_traced():
    def function(m, x):
        assert x.abs().max().item() < 1000
        if x.isnan().any():
            raise ValueError(f"a NaN in {x.tolist()}")
        print(float(x.sum()))
        return x * m.gain.item() if x.size(1) == 2 else x

    x = torch.randn(9, 2)
    model = rnnc.from_torch(Unscriptable(function), x[:5], free_axes=TIME)
    np.testing.assert_equal(call(model, x), 2 * x.numpy())


class Forecast(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(2, 2)

    def forward(self, x, horizon, gain: float = 1.0):
        if x.abs().max() > 100:
            x = x / 100
        frames = []
        for _ in range(int(horizon)):
            x = self.cell(x, x)
            frames.append(x)
        return torch.stack(frames) * gain


def test_a_horizon_and_a_branch_stay_in_a_scripted_model():
    net, x = Forecast(), torch.randn(1, 2)
    model = rnnc.from_torch(net, (x, torch.tensor(3)))
    for inputs in ((x, torch.tensor(7)), (x * 1000, torch.tensor(1))):
        np.testing.assert_allclose(call(model, *inputs), net(*inputs).detach(), atol=1e-5)


def test_tensors_inside_an_object_are_refused():
    batch = dataclasses.make_dataclass("Batch", ["scale"])(torch.ones(2))
    with pytest.raises(rnnc.ExportError, match="is a Batch, whose tensors"):
        rnnc.from_torch(Unscriptable(lambda m, x, b: x * b.scale), (torch.ones(2), batch))


class MinGRU(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.gate = nn.Embedding(20, 8), nn.Linear(8, 8)

    def forward(self, x):
        values = self.embedding(x)
        gates = self.gate(values)
        kept = pad(-softplus(gates), (0, 0, 1, 0)).cumsum(0)
        added = pad(-softplus(-gates) - softplus(-values), (0, 0, 1, 0), value=-math.inf)
        return (kept + (added - kept).logcumsumexp(dim=0)).exp()[1:]


@pytest.mark.filterwarnings("ignore:(?s).*that sensitive")
def test_a_min_gru_is_right_over_hundreds_of_steps():
    net, x = MinGRU(), torch.randint(20, (300,))
    model = rnnc.from_torch(net, x[:10], free_axes=TIME)
    np.testing.assert_allclose(call(model, x), net(x).detach(), atol=1e-4)


def windowed(m, x):
    return x if len(x) <= 150 else x.flip(0)


@pytest.mark.parametrize(
    ("options", "length"),
    [
        ({"free_axes": TIME}, 320),
        ({"free_axes": TIME, "dim": {"time": "..151"}}, 151),
        ({"free_axes": TIME, "check_inputs": [torch.ones(7, 2)]}, 320),
        ({"shape": {"x": ["time", 2]}}, 320),
    ],
)
def test_an_export_that_is_wrong_only_when_long_is_refused(options, length):
    with pytest.raises(rnnc.ExportError, match=f"time={length}, 'output'"):
        rnnc.from_torch(Unscriptable(windowed), torch.randn(5, 2), **options)


def test_the_check_keeps_within_a_bound():
    net = Unscriptable(windowed)
    model = rnnc.from_torch(net, torch.randn(5, 2), free_axes=TIME, dim={"time": "..150"})
    assert model.manifest["dims"][0]["max"] == 150


def test_the_check_goes_as_far_as_the_module_does():
    table, x = torch.randn(202, 2), torch.randn(202, 2)
    net = Unscriptable(lambda m, x: x + table[: x.size(0)])
    np.testing.assert_equal(call(rnnc.from_torch(net, x[:5], free_axes=TIME), x), net(x).numpy())
    net = Unscriptable(lambda m, x: windowed(m, x) + table[: x.size(0)])
    with pytest.raises(rnnc.ExportError, match="time=200, 'output'"):
        rnnc.from_torch(net, x[:5], free_axes=TIME)


def test_rounding_that_grows_is_no_fault():
    net, x = nn.RNN(2, 32), torch.randn(5, 2)
    nn.init.normal_(net.weight_hh_l0, std=0.5)  # This makes it chaotic.
    before = net.weight_hh_l0.clone()
    with pytest.warns(rnnc.CompileWarning, match="that sensitive"):
        model = rnnc.from_torch(net, x, free_axes={"input": {0: "time"}})
    assert torch.equal(net.weight_hh_l0, before)
    np.testing.assert_allclose(call(model, x), net(x)[0].detach(), atol=1e-4)


def test_free_axes_grow_one_at_a_time():
    shapes = []
    net = Unscriptable(lambda m, x: shapes.append(x.numel()) or x.tanh())
    rnnc.from_torch(net, torch.randn(4, 5, 6), free_axes={"x": {0: "a", 1: "b", 2: "c"}})
    assert 4 * 1024 <= max(shapes) <= 4 * 2048


def test_a_costly_axis_stops_early(monkeypatch):
    monkeypatch.setattr("rnnc._torch_lengths._HIGH_COST", 1 << 16)
    net = Unscriptable(lambda m, x: (x @ x.T) @ x)
    with pytest.warns(rnnc.CompileWarning, match="time was lengthened only to 80"):
        rnnc.from_torch(net, torch.randn(5, 2), free_axes=TIME)
