"""Stand-ins for torch.stft, torch.istft and torch.fft, which export as STFT, DFT and Col2Im."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils import _pytree as pytree

from rnnc import _torch_complex as parts
from rnnc._torch_complex import Unsupported, is_complex, pack, unpack, untraced

# While a module is traced, a size is a tensor.
_Size = int | Tensor


def _get_shape(value: Any) -> list[int | None]:
    """The extents of a value of the exporter's graph, as far as they are fixed."""
    return list(value.type().varyingSizes())


def _to_complex(x: Tensor) -> Tensor:
    """ONNX keeps the parts of a number in a last axis, which is 1 for a real one."""
    return torch.view_as_complex(x.contiguous()) if x.size(-1) == 2 else x[..., 0]


class _Dft(torch.autograd.Function):
    """ONNX's DFT along the last axis but one. A length of None is that of the input."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, n: Tensor | None, inverse: bool, onesided: bool) -> Tensor:
        with untraced():
            function = getattr(torch.fft, "i" * inverse + "r" * onesided + "fft")
            y: Tensor = function(_to_complex(x), None if n is None else int(n))
            return (torch.view_as_real(y) if y.is_complex() else y[..., None]).clone()

    @staticmethod
    def symbolic(g: Any, x: Any, n: Any, inverse: bool, onesided: bool) -> Any:
        shape = _get_shape(x)
        inputs = [x] if n is None else [x, n]
        y = g.op("DFT", *inputs, axis_i=len(shape) - 2, inverse_i=inverse, onesided_i=onesided)
        # Some layers, such as an instance norm, are exported only if their input's size is known.
        count = shape[-2]
        if n is not None:
            count = int(n.node().t("value")) if n.node().kind() == "onnx::Constant" else None
        if count and onesided and not inverse:
            count = count // 2 + 1
        return y.setType(
            x.type().with_sizes([*shape[:-2], count, 1 if inverse and onesided else 2])
        )


class _Stft(torch.autograd.Function):
    """ONNX's STFT, from `[batch, time, part]` to `[batch, frame, bin, part]`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, window: Tensor, n: int, hop: int, onesided: bool) -> Tensor:
        with untraced():
            frames = _to_complex(x).unfold(1, n, hop) * window
            return torch.view_as_real(
                (torch.fft.rfft if onesided else torch.fft.fft)(frames)
            ).clone()

    @staticmethod
    def symbolic(g: Any, x: Any, window: Any, n: int, hop: int, onesided: bool) -> Any:
        step, length = (g.op("Constant", value_t=torch.tensor(number)) for number in (hop, n))
        y = g.op("STFT", x, step, window, length, onesided_i=onesided)
        bins = n // 2 + 1 if onesided else n
        return y.setType(x.type().with_sizes([_get_shape(x)[0], None, bins, 2]))


class _Col2Im(torch.autograd.Function):
    """Adds frames `[batch, n, frame]` up into `[batch, 1, 1, time]`. `size` is `[1, time]`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, size: Tensor, n: int, hop: int) -> Tensor:
        with untraced():
            return torch.nn.functional.fold(x, (1, int(size[1])), (1, n), stride=(1, hop))

    @staticmethod
    def symbolic(g: Any, x: Any, size: Any, n: int, hop: int) -> Any:
        block = g.op("Constant", value_t=torch.tensor([1, n]))
        y = g.op("Col2Im", x, size, block, strides_i=[1, hop])
        return y.setType(x.type().with_sizes([_get_shape(x)[0], 1, 1, None]))


def _with_parts(x: Tensor) -> Tensor:
    return pack(x) if is_complex(x) else x.unsqueeze(-1)


def _transform(
    input: Tensor,
    n: _Size | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    inverse: bool,
    onesided: bool,
) -> Tensor:
    """fft, ifft, rfft or irfft."""
    to_real = inverse and onesided
    if not is_complex(input) and not input.is_floating_point():
        input = input.float()
    if to_real and n is None:
        n = 2 * (input.size(dim) - 1)
    length = n if n is None or isinstance(n, Tensor) else torch.tensor(n)
    x = input.transpose(dim, -1)
    y = _Dft.apply(pack(x) if inverse else _with_parts(x), length, inverse, onesided)  # type: ignore[no-untyped-call]
    # ONNX divides the inverse by the length, as the norm "backward" does.
    if norm in ("ortho", "forward"):
        count = (input.size(dim) if length is None else length).to(y.dtype)  # type: ignore[union-attr]
        factor = count.sqrt() if norm == "ortho" else count
        y = y * factor if inverse else y / factor
    result: Tensor = y.select(y.dim() - 1, 0) if to_real else unpack(y)
    return result.transpose(dim, -1)


def _transform_axes(
    input: Tensor,
    s: Sequence[_Size] | None = None,
    dim: Sequence[int] | int | None = None,
    norm: str | None = None,
    *,
    inverse: bool,
    onesided: bool,
) -> Tensor:
    """fftn and its like. Only the last of the axes is one-sided, and that one meets the reals."""
    if dim is None:
        dim = range(-(input.dim() if s is None else len(s)), 0)
    axes = [dim] if isinstance(dim, int) else list(dim)
    for at in range(len(axes))[:: 1 if inverse else -1]:
        n = None if s is None or s[at] == -1 else s[at]
        is_half = onesided and at == len(axes) - 1
        input = _transform(input, n, axes[at], norm, inverse=inverse, onesided=is_half)
    return input


def _transform_plane(
    input: Tensor, s: Any = None, dim: Any = (-2, -1), norm: str | None = None, **kind: bool
) -> Tensor:
    return _transform_axes(input, s, dim, norm, **kind)


def _unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Cuts frames by their indices, since PyTorch's own export needs a fixed length."""
    axis = dimension % input.dim()
    starts = torch.arange((input.size(axis) - size) // step + 1) * step
    frames = input.transpose(axis, -1)[..., starts[:, None] + torch.arange(size)]
    return frames.transpose(axis, -2)


def _read_frames(
    n_fft: _Size, hop_length: _Size | None, win_length: _Size | None, window: Any, like: Tensor
) -> tuple[int, int, int, Tensor]:
    """The three lengths with their defaults, and the window in the middle of a whole frame."""
    if is_complex(window):
        raise Unsupported("a window that is not real")
    n = int(n_fft)
    hop = n // 4 if hop_length is None else int(hop_length)
    width = n if win_length is None else int(win_length)
    dtype = like.dtype.to_real()
    window = torch.ones(width, dtype=dtype) if window is None else window.to(dtype)
    left = (n - width) // 2
    return n, hop, width, window if width == n else pad(window, (left, n - width - left))


def _stft(
    input: Tensor,
    n_fft: _Size,
    hop_length: _Size | None = None,
    win_length: _Size | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    n, hop, width, window = _read_frames(n_fft, hop_length, win_length, window, input)
    x = input if input.dim() == 2 else input.unsqueeze(0)
    if edge := n // 2 if center else (n - width) // 2 if align_to_window else 0:
        if center and pad_mode == "circular":  # The exporter gets this wrong for two axes.
            x = torch.cat([x[:, -edge:], x, x[:, :edge]], 1)
        else:
            x = pad(x, (edge, edge), pad_mode if center else "constant")
    if onesided is None:
        onesided = not is_complex(x)
    window = window / n**0.5 if normalized else window
    y = _Stft.apply(_with_parts(x), window, n, hop, onesided).transpose(1, 2)  # type: ignore[no-untyped-call]
    result: Tensor = y if input.dim() == 2 else y.select(0, 0)
    return result if return_complex is False else unpack(result)


def _istft(
    input: Tensor,
    n_fft: _Size,
    hop_length: _Size | None = None,
    win_length: _Size | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: _Size | None = None,
    return_complex: bool = False,
) -> Tensor:
    n, hop, _, window = _read_frames(n_fft, hop_length, win_length, window, input)
    spectra = (input if input.dim() == 3 else input.unsqueeze(0)).transpose(1, 2)
    count: Any = spectra.size(1)
    size = torch.stack([torch.tensor(1), n + hop * (count - 1)])
    start = n // 2 if center else 0
    end = (-start or None) if length is None else start + length

    def overlap_and_add(frames: Tensor) -> Tensor:
        sums: Tensor = _Col2Im.apply(frames.transpose(1, 2), size, n, hop)  # type: ignore[no-untyped-call]
        return sums[:, 0, 0, start:end]

    # Frames that are made of the window alone let a stream follow the envelope too.
    envelope = overlap_and_add((window * window).expand(1, count.clamp(min=0), n))
    weights = window * n**0.5 if normalized else window

    def synthesise(frames: Tensor) -> Tensor:
        y = overlap_and_add(frames * weights) / envelope
        y = y if length is None else pad(y, (0, length - y.size(1)))  # type: ignore[arg-type]
        return y if input.dim() == 3 else y.select(0, 0)

    # For a real result PyTorch reads only half of the bins, however many there are.
    frames = _transform(spectra, n, inverse=True, onesided=not return_complex)
    if return_complex:
        return parts.join(*map(synthesise, parts.split(frames)))
    return synthesise(frames)


_TRANSFORMS: dict[str, Callable[..., Any]] = {
    f"fft_{'i' * inverse}{'r' * onesided}fft{suffix}": functools.partial(
        function, inverse=inverse, onesided=onesided
    )
    for suffix, function in (("", _transform), ("2", _transform_plane), ("n", _transform_axes))
    for inverse in (False, True)
    for onesided in (False, True)
}
_ALWAYS: dict[str, Callable[..., Any]] = {
    **_TRANSFORMS,
    **parts.MAKERS,
    "stft": _stft,
    "istft": _istft,
}
_ALWAYS |= dict.fromkeys(("atan2", "arctan2"), parts.atan2)
_ALWAYS["mT"] = lambda input: input.transpose(-2, -1)
_TABLES = {f"{x}_window" for x in ("bartlett", "blackman", "hamming", "hann", "kaiser")}


class FindingSpectra(torch.overrides.TorchFunctionMode):
    """Goes around a run, and notes whether it needs `SpectralStandIns`."""

    found = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        self.found |= func is torch.stft or any(map(is_complex, pytree.tree_leaves((args, result))))
        return result


class SpectralStandIns(torch.overrides.TorchFunctionMode):
    """Goes around a trace, and keeps all complex tensors out of it."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = parts.get_name(func), kwargs or {}
        # The exporter itself looks at the weights, before and after the trace.
        if not torch._C._get_tracing_state():
            return func(*args, **kwargs)
        if name in _ALWAYS:
            if kwargs.pop("out", None) is not None:
                raise Unsupported(f"the argument 'out' of '{name}'")
            return _ALWAYS[name](*args, **kwargs)
        if func is Tensor.unfold:
            return _unfold(*args, **kwargs)
        leaves = pytree.tree_leaves((args, kwargs))
        if name in _TABLES and not any(isinstance(x, Tensor) for x in leaves):
            with untraced():
                return func(*args, **kwargs)
        if any(map(is_complex, leaves)):
            return parts.call(func, args, kwargs)
        result = func(*args, **kwargs)
        if any(map(is_complex, pytree.tree_leaves(result))):
            raise Unsupported(f"'{name}'")
        return result
