"""Complex tensors for a trace, which can export only real ones. Each is kept as its two parts."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from rnnc._errors import ExportError

_Function = Callable[..., Any]
_PLACEHOLDER = torch.empty(0)


class Unsupported(ExportError):
    """Has no stand-in, so no other exporter is worth the wait."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} cannot be exported with complex numbers\n"
            "  note: write it in terms of .real and .imag, and join those with torch.complex"
        )


class Complex(Tensor):
    """Passes for a tensor, but holds nothing of its own: every call on it goes to `call`."""

    re: Tensor
    im: Tensor

    def __setattr__(self, name: str, value: Any) -> None:
        """An assignment to a part is the one thing that PyTorch does not hand on."""
        if name in ("real", "imag"):
            name, value = name[:2], value + torch.zeros_like(self.re)
        super().__setattr__(name, value)

    @classmethod
    def __torch_function__(
        cls, func: _Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return call(func, args, kwargs or {})


def join(real: Tensor, imag: Tensor) -> Complex:
    z = Tensor._make_subclass(Complex, _PLACEHOLDER)
    z.re, z.im = real, imag
    return z


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """What is computed here becomes a constant of the trace."""
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch._C._set_tracing_state(state)  # type: ignore[attr-defined]


def is_complex(x: Any) -> bool:
    """Whether it is a complex tensor, number or type."""
    if isinstance(x, torch.dtype):
        return x.is_complex
    return isinstance(x, Complex | complex) or (isinstance(x, Tensor) and x.is_complex())


def _lift(x: Any) -> Any:
    """A trace computes no true complex tensor, so any that it meets is a weight or a constant."""
    if isinstance(x, Complex) or not isinstance(x, Tensor) or not x.is_complex():
        return x
    with untraced():
        x = x.detach().resolve_conj()
        return join(x.real.contiguous(), x.imag.contiguous())


def split(x: Any) -> tuple[Any, Any]:
    """The real and the imaginary part of any tensor or number."""
    x = _lift(x)
    if isinstance(x, Complex):
        return x.re, x.im
    return (x, torch.zeros_like(x)) if isinstance(x, Tensor) else (x.real, x.imag)


def pack(x: Tensor) -> Tensor:
    return torch.stack(split(x), -1)


def unpack(input: Tensor) -> Complex:
    last = input.dim() - 1
    return join(input.select(last, 0), input.select(last, 1))


def atan2(input: Tensor, other: Tensor) -> Tensor:
    """PyTorch's own export gives NaN for silence, and -pi for the phase of a negative number."""
    y, x = input.abs(), other.abs()
    angle = torch.atan(y / torch.where(y == 0, torch.ones_like(x), x))
    angle = torch.where(other < 0, math.pi - angle, angle)
    return torch.where(input < 0, -angle, angle)


# Each of these four makes the stand-in for a function of PyTorch from that function.


def _linear(func: _Function, z: Any, *args: Any, **kwargs: Any) -> Any:
    """The function moves or adds up the elements of a tensor, or of a list of them."""
    parts = zip(*map(split, z), strict=True) if isinstance(z, Sequence) else split(z)
    real, imag = (func(part, *args, **kwargs) for part in parts)
    return join(real, imag) if isinstance(real, Tensor) else tuple(map(join, real, imag))


def _product(func: _Function, *args: Any) -> Any:
    """The function multiplies its arguments. A real one is spared the products with zero."""
    leaves, tree = pytree.tree_flatten(args)
    at = next((i for i, x in enumerate(leaves) if is_complex(x)), None)
    if at is None:
        return func(*args)
    first, second = (
        _product(func, *pytree.tree_unflatten([*leaves[:at], part, *leaves[at + 1 :]], tree))
        for part in split(leaves[at])
    )
    if not isinstance(first, Complex):
        return join(first, second)
    return join(first.re - second.im, first.im + second.re)


def _query(func: _Function, z: Complex, *args: Any, **kwargs: Any) -> Any:
    return func(z.re, *args, **kwargs)


def _fill(func: _Function, *args: Any, **kwargs: Any) -> Tensor:
    """The function makes a tensor of one real number."""
    dtype = kwargs.pop("dtype", None) or args[0].dtype
    args = pytree.tree_map_only(Complex, lambda z: z.re, args)
    real: Tensor = func(*args, dtype=dtype.to_real(), **kwargs)
    return join(*split(real)) if dtype.is_complex else real


def _add(input: Any, other: Any, *, alpha: Any = 1) -> Complex:
    (a, b), (c, d) = split(input), split(other if alpha == 1 else _mul(other, alpha))
    return join(a + c, b + d)


def _sub(input: Any, other: Any, *, alpha: Any = 1) -> Complex:
    (a, b), (c, d) = split(input), split(other if alpha == 1 else _mul(other, alpha))
    return join(a - c, b - d)


def _mul(input: Any, other: Any) -> Any:
    return _product(lambda a, b: a * b, input, other)


def _div(input: Any, other: Any) -> Complex:
    if is_complex(other):
        input, other = _mul(input, _conj(other)), _power(other)
    return join(*(part / other for part in split(input)))


def _power(input: Any) -> Any:
    real, imag = split(input)
    return real * real + imag * imag


def _abs(input: Any) -> Tensor:
    return torch.sqrt(_power(input))


def _angle(input: Tensor) -> Tensor:
    real, imag = split(input)
    return atan2(imag, real)


def _conj(input: Any) -> Any:
    return join(input.re, -input.im) if isinstance(input, Complex) else input.conjugate()


def _polar(abs: Tensor, angle: Tensor) -> Complex:
    return join(abs * angle.cos(), abs * angle.sin())


def _exp(input: Complex) -> Complex:
    return _polar(input.re.exp(), input.im)


def _log(input: Tensor) -> Complex:
    return join(_abs(input).log(), _angle(input))


def _pow(input: Any, exponent: Any) -> Any:
    if not isinstance(input, Tensor):
        input = _constant(torch.tensor, complex(input))
    if is_complex(exponent):
        return _exp(_mul(_log(input), exponent))
    if not isinstance(exponent, Tensor) and exponent in range(1, 9):
        return functools.reduce(_mul, [input] * int(exponent))
    return _polar(_abs(input) ** exponent, _angle(input) * exponent)


def _sgn(input: Complex) -> Complex:
    size = _abs(input)
    return _div(input, torch.where(size == 0, torch.ones_like(size), size))


def _where(condition: Tensor, input: Any, other: Any) -> Complex:
    pairs = zip(split(input), split(other), strict=True)
    return join(*(torch.where(condition, a, b) for a, b in pairs))


def _pad(input: Complex, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Complex:
    function = torch.nn.functional.pad
    return join(function(input.re, pad, mode, value), function(input.im, pad, mode))


def _dense(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    sums = _product(torch.nn.functional.linear, input, weight)
    return sums if bias is None else _add(sums, bias)


def _to(input: Tensor, *args: Any, **kwargs: Any) -> Any:
    wanted = [x for x in (*args, *kwargs.values()) if isinstance(x, Tensor | torch.dtype)]
    if not wanted:
        return input
    dtype = wanted[0].dtype if isinstance(wanted[0], Tensor) else wanted[0]
    real, imag = (part.to(dtype.to_real()) for part in split(input))
    return join(real, imag) if dtype.is_complex else real


def _constant(func: _Function, *args: Any, **kwargs: Any) -> Any:
    if any(isinstance(x, Tensor) for x in pytree.tree_leaves(args)):
        return _to(*args, **kwargs)
    with untraced():
        return _lift(func(*args, **kwargs))


def _set_items(input: Complex, index: Any, value: Any) -> None:
    input.re, input.im = input.re.clone(), input.im.clone()
    input.re[index], input.im[index] = split(value)


def _swap(function: _Function) -> _Function:
    return lambda input, other: function(other, input)


# For each way to make a stand-in, the names of the functions that it suits.
_KINDS: dict[_Function, str] = {
    _linear: """T __getitem__ chunk clone contiguous cpu cat concat concatenate cumsum data detach
        expand flatten flip gather index_select mean moveaxis movedim narrow neg negative permute
        repeat repeat_interleave reshape roll select split squeeze stack sum swapaxes t tile
        transpose unbind unflatten unfold unsqueeze""",
    _product: "__matmul__ bmm einsum matmul mm mv outer",
    _query: "__len__ device dim is_cuda ndim ndimension numel requires_grad shape size",
    _fill: "empty empty_like new_empty new_ones new_zeros ones ones_like zeros zeros_like",
    _constant: "as_tensor tensor",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}

_STAND_INS: dict[str, _Function] = {
    **dict.fromkeys(("add", "__radd__"), _add),
    **dict.fromkeys(("sub", "subtract"), _sub),
    **dict.fromkeys(("mul", "multiply", "__rmul__"), _mul),
    **dict.fromkeys(("div", "divide", "true_divide"), _div),
    **dict.fromkeys(("pow", "__pow__"), _pow),
    **dict.fromkeys(("abs", "absolute"), _abs),
    **dict.fromkeys(("conj", "conj_physical"), _conj),
    **dict.fromkeys(("resolve_conj", "resolve_neg"), lambda input: input),
    **dict.fromkeys(("to", "type", "type_as"), _to),
    "__rdiv__": _swap(_div),
    "__rpow__": _swap(_pow),
    "__rsub__": _swap(_sub),
    "__setitem__": _set_items,
    "angle": _angle,
    "dtype": lambda input: input.re.dtype.to_complex(),
    "exp": _exp,
    "expand_as": lambda input, other: input.expand(other.shape),
    "imag": lambda input: input.im,
    "is_complex": lambda input: True,
    "is_floating_point": lambda input: False,
    "linear": _dense,
    "log": _log,
    "mH": lambda input: _conj(input).transpose(-2, -1),
    "masked_fill": lambda input, mask, value: _where(mask, value, input),
    "pad": _pad,
    "real": lambda input: input.re,
    "reciprocal": lambda input: _div(1, input),
    "reshape_as": lambda input, other: input.reshape(other.shape),
    "sgn": _sgn,
    "sqrt": lambda input: _pow(input, 0.5),
    "square": lambda input: _pow(input, 2),
    # The parts do not lie in memory as the complex tensor would, so a true view might fail.
    "view": lambda input, *shape: input.reshape(*shape),
    "view_as": lambda input, other: input.reshape(other.shape),
    "view_as_real": pack,
    "where": _where,
}

# These make a complex tensor of real ones.
MAKERS: dict[str, _Function] = {
    "cfloat": lambda input: _to(input, torch.complex64),
    "complex": lambda real, imag: join(*torch.broadcast_tensors(real, imag)),  # type: ignore[no-untyped-call]
    "polar": _polar,
    "view_as_complex": unpack,
}


def get_name(func: _Function) -> str:
    """For the getter of a property, such as `shape`, it is the property's."""
    name: str = getattr(func, "__name__", "")
    return func.__self__.__name__ if name == "__get__" else name  # type: ignore[attr-defined]


def call(func: _Function, args: Any, kwargs: dict[str, Any]) -> Any:
    """Does what a function of PyTorch does with complex arguments."""
    args, kwargs = pytree.tree_map_only(Tensor, _lift, (args, kwargs))
    name = get_name(func)
    if kwargs.pop("out", None) is not None:
        raise Unsupported(f"the argument 'out' of '{name}'")
    if name in _KIND_OF:
        return _KIND_OF[name](func, *args, **kwargs)
    if name in _STAND_INS:
        return _STAND_INS[name](*args, **kwargs)
    plain = name.removesuffix("_")
    if plain == name or (plain not in _STAND_INS and plain not in _KIND_OF):
        raise Unsupported(f"'{name}'")
    args[0].re, args[0].im = split(call(getattr(Tensor, plain), args, kwargs))
    return args[0]
