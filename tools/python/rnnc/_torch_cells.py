"""PyTorch's cells, spelled out. The built-in ones cannot be exported from a scripted loop."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class _Cell(nn.Module):
    def __init__(self, cell: nn.RNNCellBase) -> None:
        super().__init__()
        self.training = False
        self.input_size, self.hidden_size = cell.input_size, cell.hidden_size
        self.weight_ih, self.weight_hh = cell.weight_ih, cell.weight_hh
        self.bias_ih, self.bias_hh = cell.bias_ih, cell.bias_hh

    def or_zeros(self, h: Tensor | None, x: Tensor) -> Tensor:
        if h is None:
            return torch.zeros_like(linear(x, self.weight_ih[: self.hidden_size]))
        return h


class _LSTMCell(_Cell):
    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        if hx is None:
            hx = self.or_zeros(None, input), self.or_zeros(None, input)
        h, c = hx
        sums = linear(input, self.weight_ih, self.bias_ih) + linear(h, self.weight_hh, self.bias_hh)
        n = self.hidden_size
        i, f, g, o = torch.split(sums, [n, n, n, n], -1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c


class _GRUCell(_Cell):
    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        h, n = self.or_zeros(hx, input), self.hidden_size
        xr, xz, xn = torch.split(linear(input, self.weight_ih, self.bias_ih), [n, n, n], -1)
        hr, hz, hn = torch.split(linear(h, self.weight_hh, self.bias_hh), [n, n, n], -1)
        new = (xn + (xr + hr).sigmoid() * hn).tanh()
        return new + (xz + hz).sigmoid() * (h - new)


class _RNNCell(_Cell):
    __constants__ = ("is_relu",)

    def __init__(self, cell: nn.RNNCell) -> None:
        super().__init__(cell)
        self.is_relu = cell.nonlinearity == "relu"

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        h = self.or_zeros(hx, input)
        sums = linear(input, self.weight_ih, self.bias_ih) + linear(h, self.weight_hh, self.bias_hh)
        return sums.relu() if self.is_relu else sums.tanh()


_SPELLED_OUT: dict[type, type] = {
    nn.GRUCell: _GRUCell,
    nn.LSTMCell: _LSTMCell,
    nn.RNNCell: _RNNCell,
}


@contextlib.contextmanager
def spelling_out_cells(module: nn.Module) -> Iterator[None]:
    places = [
        (parent, name, child)
        for parent in module.modules()
        for name, child in parent.named_children()
        if type(child) in _SPELLED_OUT
    ]
    try:
        for parent, name, cell in places:
            setattr(parent, name, _SPELLED_OUT[type(cell)](cell))
        yield
    finally:
        for parent, name, cell in places:
            setattr(parent, name, cell)
