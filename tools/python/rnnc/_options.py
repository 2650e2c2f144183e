"""The command line's flags, as keyword arguments."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike


class Options(TypedDict, total=False):
    """Each is the flag of `rnnc compile` with that name. A mapping repeats its flag."""

    shape: Mapping[str, Sequence[int | str | None] | str]
    dim: Mapping[str, int | str]
    const: Mapping[str, ArrayLike]
    rename: Mapping[str, str]
    state: Mapping[str, str]
    stream: Mapping[str, int]
    fixed_delay: bool
    target: str
    dispatch: str
    threads: int
    step_batch: bool
    weights: str
    layer_weights: Mapping[str, str]  # Each is a `--weights LAYER=TYPE`.
    unroll: int
    no_fuse: bool
    name: str
    shared: bool
    external_weights: bool
    weights_section: str
    max_flash: int | str
    max_ram: int | str


# Flags as plain data, which is what a pickle keeps: for each option, its words.
Flags = dict[str, tuple[str, ...]]


def spell(value: object) -> str:
    if isinstance(value, str):
        return value
    items = np.asarray(value, dtype=object).ravel()
    words = ("?" if x is None else int(x) if isinstance(x, bool | np.bool_) else x for x in items)
    return f"[{','.join(map(str, words))}]" if np.ndim(value) else str(*words)  # type: ignore[arg-type]


def _suggest(key: str, parameters: Collection[str]) -> str:
    if key in ("dynamic_axes", "dynamic_shapes"):  # These are torch.onnx.export's.
        close = ["free_axes" if "free_axes" in parameters else "shape"]
    else:
        close = difflib.get_close_matches(key, [*Options.__annotations__, *parameters], n=1)
    return f"did you mean '{close[0]}'?" if close else "see help(rnnc.Options)"


def to_flags(options: Options, parameters: Collection[str] = ()) -> Flags:
    """The caller's own parameters are only for suggesting one in place of an unknown option."""
    flags: Flags = {}
    for key, value in options.items():
        if key not in Options.__annotations__:
            raise TypeError(f"there is no option '{key}'; {_suggest(key, parameters)}")
        flag = "--weights" if key == "layer_weights" else "--" + key.replace("_", "-")
        if value is None or value is False:
            flags[key] = ()
        elif value is True:
            flags[key] = (flag,)
        elif isinstance(value, Mapping):
            flags[key] = tuple(f"{flag}={name}={spell(item)}" for name, item in value.items())
        elif isinstance(value, str | int | np.integer):
            flags[key] = (f"{flag}={value}",)
        else:
            raise TypeError(f"option '{key}' cannot be a {type(value).__name__}")
    return flags


def override(flags: Flags, options: Options) -> Flags:
    """Replaces flags by options. An inherited layer that is no longer wider than the rest goes."""
    merged = flags | to_flags(options)
    types = ["int8", "f16", "f32"]
    weights = get_value(merged, "weights", "f32")
    if "layer_weights" in flags and "layer_weights" not in options and weights in types:
        needless = tuple(f"={kind}" for kind in types[: types.index(weights) + 1])
        merged["layer_weights"] = tuple(
            word for word in flags["layer_weights"] if not word.endswith(needless)
        )
    return merged


def get_value(flags: Flags, key: str, default: str) -> str:
    """The value of an option that has only one."""
    return flags[key][0].partition("=")[2] if flags.get(key) else default
