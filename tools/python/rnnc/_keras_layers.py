"""Keras's layers that keep no state, as ONNX nodes."""

import functools
import string
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rnnc._feeds import Array
from rnnc._keras_graph import Graph, Unsupported, Value, to_numpy

_PLAIN_ACTIVATIONS = {
    **{
        name: name.title()
        for name in ["elu", "gelu", "mish", "relu", "selu", "sigmoid", "softplus", "softsign"]
    },
    **{"exponential": "Exp", "hard_silu": "HardSwish", "log_softmax": "LogSoftmax"},
    **{"softmax": "Softmax", "tanh": "Tanh"},
}


def get_class_name(thing: Any) -> str:
    """The name of a class or a function of Keras's own. Any other's gets its module in front."""
    named = thing if hasattr(thing, "__name__") else type(thing)
    is_own = named.__module__.partition(".")[0] in ("keras", "tf_keras")
    return str(named.__name__ if is_own else f"{named.__module__}.{named.__name__}")


def activate(g: Graph, function: Any, x: Value) -> Value:
    name = get_class_name(function)
    if name == "linear":
        return x
    if name in _PLAIN_ACTIVATIONS:
        return g.add(_PLAIN_ACTIVATIONS[name], x)
    if name == "hard_sigmoid":
        return g.add("HardSigmoid", x, alpha=0.2 if g.is_keras_2 else 1 / 6)
    if name == "leaky_relu":
        return g.add("LeakyRelu", x, alpha=0.2)
    if name == "relu6":
        return g.add("Clip", x, 0, 6)
    if name in ("silu", "swish"):
        return g.add("Mul", x, g.add("Sigmoid", x))
    if name in ("ELU", "LeakyReLU", "ReLU"):
        return LAYERS[name](g, function, x)
    raise Unsupported(f"has the activation {name}, which is not supported")


def _relu(g: Graph, layer: Any, x: Value) -> Value:
    slope, threshold = float(layer.negative_slope), float(layer.threshold)
    y = g.add("ThresholdedRelu", x, alpha=threshold) if threshold else g.add("Relu", x)
    if layer.max_value is not None:
        y = g.add("Min", y, float(layer.max_value))
    if slope:
        y = g.add("Add", y, g.add("Mul", g.add("Min", g.add("Sub", x, threshold), 0), slope))
    return y


def _leaky_relu(g: Graph, layer: Any, x: Value) -> Value:
    return g.add("LeakyRelu", x, alpha=float(layer.alpha if g.is_keras_2 else layer.negative_slope))


def _softmax(g: Graph, layer: Any, x: Value) -> Value:
    if x.mask or np.size(layer.axis) != 1:
        raise Unsupported("has a mask or several axes, which is not supported")
    return g.add("Softmax", x, axis=int(np.ravel(layer.axis)[0]))


def _finish(g: Graph, layer: Any, sums: Value) -> Value:
    sums = g.add("Add", sums, g.weight(layer.bias)) if layer.use_bias else sums
    return activate(g, layer.activation, sums)


def _dense(g: Graph, layer: Any, x: Value) -> Value:
    return _finish(g, layer, g.add("MatMul", x, g.weight(layer.kernel)))


def embed(g: Graph, layer: Any, x: Value) -> Value:
    expected = g.expect(x)
    expected.vocabulary = min(layer.input_dim, expected.vocabulary or layer.input_dim)
    expected.mask_value = 0 if layer.mask_zero else expected.mask_value
    indices = x if x.dtype in ("int32", "int64") else g.cast(x, "int32")
    rows = g.add("Gather", g.weight(layer.embeddings), indices, rank=x.rank + 1)
    return replace(rows, mask=g.differs(x, 0) if layer.mask_zero else None)


def _masking(g: Graph, layer: Any, x: Value) -> Value:
    g.expect(x).mask_value = float(layer.mask_value)
    mask = g.any(g.differs(x, layer.mask_value), [-1])
    y = g.where(mask, x, 0)
    g.expectations[y.name] = g.expect(x)
    return replace(y, mask=mask)


def _normalization(g: Graph, layer: Any, x: Value) -> Value:
    mean, spread = to_numpy(layer.mean), np.maximum(np.sqrt(to_numpy(layer.variance)), 1e-7)
    if layer.invert:
        return g.add("Add", g.add("Mul", x, g.weight(spread)), g.weight(mean))
    g.expect(x).mean, g.expect(x).spread = mean, spread
    return g.add("Div", g.add("Sub", x, g.weight(mean)), g.weight(spread))


def _rescaling(g: Graph, layer: Any, x: Value) -> Value:
    return g.add("Add", g.add("Mul", x, g.weight(layer.scale)), g.weight(layer.offset))


def _get_axes(layer: Any, x: Value) -> list[int]:
    return sorted(int(axis) % x.rank for axis in np.ravel(layer.axis))


def _along_axes(g: Graph, layer: Any, x: Value, tensor: Any) -> Value:
    """Weights with an element for each position on the axes that the layer normalises."""
    array, axes = to_numpy(tensor).squeeze(), _get_axes(layer, x)
    sizes = iter(to_numpy(tensor).shape[-len(axes) :] if len(axes) > 1 else [array.size])
    return g.weight(
        array.reshape([next(sizes) if a in axes else 1 for a in range(axes[0], x.rank)])
    )


def _scale_and_shift(g: Graph, layer: Any, x: Value) -> Value:
    for kind, tensor in (("Mul", layer.gamma), ("Add", layer.beta)):
        x = x if tensor is None else g.add(kind, x, _along_axes(g, layer, x, tensor))
    return x


def _batch_normalization(g: Graph, layer: Any, x: Value) -> Value:
    factor = 1 / np.sqrt(to_numpy(layer.moving_variance).astype(float) + layer.epsilon)
    x = g.add("Sub", x, _along_axes(g, layer, x, layer.moving_mean))
    return _scale_and_shift(g, layer, g.add("Mul", x, _along_axes(g, layer, x, factor)))


def _layer_normalization(g: Graph, layer: Any, x: Value) -> Value:
    if getattr(layer, "rms_scaling", False):
        raise Unsupported("has rms_scaling, which is not supported")
    axes = _get_axes(layer, x)
    x = g.add("Sub", x, g.reduce("ReduceMean", x, axes, keep=True))
    variance = g.reduce("ReduceMean", g.add("Mul", x, x), axes, keep=True)
    x = g.add("Div", x, g.add("Sqrt", g.add("Add", variance, layer.epsilon)))
    return _scale_and_shift(g, layer, x)


def _expect_channels_last(layer: Any) -> None:
    if getattr(layer, "data_format", "channels_last") != "channels_last":
        raise Unsupported("has data_format='channels_first', which is not supported")


def _slide(g: Graph, layer: Any, kind: str, x: Value, *others: Value, **attributes: Any) -> Value:
    """A convolution or a pool, for which ONNX has the channels second."""
    _expect_channels_last(layer)
    strides = attributes.get("strides", [1])
    dilations = attributes.get("dilations", 1)
    reach = (np.array(attributes["kernel_shape"]) - 1) * dilations
    if layer.padding == "same" and max(strides) > 1:
        attributes["auto_pad"] = "SAME_UPPER"
    elif layer.padding != "valid":
        before = reach if layer.padding == "causal" else reach // 2
        attributes["pads"] = [*before.tolist(), *(reach - before).tolist()]
    x = g.add("Transpose", x, perm=[0, x.rank - 1, *range(1, x.rank - 1)])
    return g.add("Transpose", g.add(kind, x, *others, **attributes), perm=[0, *range(2, x.rank), 1])


def _convolve(g: Graph, layer: Any, x: Value, kernel: Array, groups: int) -> Value:
    """The kernel is [taps..., inputs of a group, outputs]."""
    return _slide(
        g,
        layer,
        "Conv",
        x,
        g.weight(np.moveaxis(kernel, [-1, -2], [0, 1])),
        kernel_shape=kernel.shape[:-2],
        strides=list(layer.strides),
        dilations=list(layer.dilation_rate),
        group=groups,
    )


def _convolution(g: Graph, layer: Any, x: Value) -> Value:
    return _finish(g, layer, _convolve(g, layer, x, to_numpy(layer.kernel), layer.groups))


def _depthwise(g: Graph, layer: Any, x: Value) -> Value:
    """Also a separable convolution, which goes on to mix the channels."""
    kernel = to_numpy(
        layer.depthwise_kernel if hasattr(layer, "depthwise_kernel") else layer.kernel
    )
    y = _convolve(g, layer, x, kernel.reshape(*kernel.shape[:-2], 1, -1), kernel.shape[-2])
    if hasattr(layer, "pointwise_kernel"):
        y = g.add(
            "MatMul", y, g.weight(to_numpy(layer.pointwise_kernel).reshape(-1, layer.filters))
        )
    return _finish(g, layer, y)


def _transposed_convolution(g: Graph, layer: Any, x: Value) -> Value:
    """The kernel is [taps..., outputs, inputs]."""
    _expect_channels_last(layer)
    if getattr(layer, "output_padding", None) is not None:
        raise Unsupported("has output_padding, which is not supported")
    kernel = to_numpy(layer.kernel)
    surplus = (np.array(kernel.shape[:-2]) - 1) * layer.dilation_rate + 1 - layer.strides
    cut = np.maximum(surplus, 0) * (layer.padding == "same")
    y = g.add(
        "ConvTranspose",
        g.add("Transpose", x, perm=[0, x.rank - 1, *range(1, x.rank - 1)]),
        g.weight(np.moveaxis(kernel, [-1, -2], [0, 1])),
        strides=list(layer.strides),
        dilations=list(layer.dilation_rate),
        pads=[*(cut // 2).tolist(), *(cut - cut // 2).tolist()],
        output_padding=np.maximum(-surplus, 0).tolist(),
    )
    return _finish(g, layer, g.add("Transpose", y, perm=[0, *range(2, x.rank), 1]))


def _pool(kind: str, g: Graph, layer: Any, x: Value) -> Value:
    return _slide(
        g, layer, kind, x, kernel_shape=list(layer.pool_size), strides=list(layer.strides)
    )


def _global_pool(kind: str, g: Graph, layer: Any, x: Value) -> Value:
    _expect_channels_last(layer)
    axes = list(range(1, x.rank - 1))
    if not (x.mask and layer.supports_masking):
        return g.reduce(kind, x, axes, layer.keepdims)
    parts = (g.where(x.mask, x, 0), g.cast(g.unsqueeze(x.mask, -1)))
    return g.add("Div", *(g.reduce("ReduceSum", part, axes, layer.keepdims) for part in parts))


def _flatten(g: Graph, layer: Any, x: Value) -> Value:
    _expect_channels_last(layer)
    return g.add("Flatten", x, rank=2)


def _reshape(g: Graph, layer: Any, x: Value) -> Value:
    return g.add("Reshape", x, [0, *layer.target_shape], rank=1 + len(layer.target_shape))


def _pad(g: Graph, layer: Any, x: Value) -> Value:
    _expect_channels_last(layer)
    before, after = np.reshape(layer.padding, (-1, 2)).T.tolist()
    return g.add("Pad", x, [0, *before, 0, 0, *after, 0])


def _crop(g: Graph, layer: Any, x: Value) -> Value:
    return g.add("Slice", x, [layer.cropping[0]], [-layer.cropping[1] or 2**63 - 1], [1])


def _repeat(g: Graph, x: Value, axis: int, count: int) -> Value:
    """Inserts an axis of copies, in front of the last."""
    return g.add("Expand", g.unsqueeze(x, axis), [count, 1])


def _upsample(g: Graph, layer: Any, x: Value) -> Value:
    shape = g.add("Concat", [0, -1], g.add("Shape", x, rank=1, start=-1), axis=0)
    return g.add("Reshape", _repeat(g, x, 2, layer.size), shape, rank=3)


def _merge_masks(g: Graph, xs: list[Value]) -> Value | None:
    """Keras 2 keeps the steps that every mask keeps, and Keras 3 those that any input keeps."""
    masks = [x.mask for x in xs if x.mask]
    if not masks or (len(masks) < len(xs) and not g.is_keras_2):
        return None
    return functools.reduce(lambda a, b: g.add("And" if g.is_keras_2 else "Or", a, b), masks)


def _merge(kind: str, g: Graph, layer: Any, xs: list[Value]) -> Value:
    mask, rank = _merge_masks(g, xs), max(x.rank for x in xs)
    # Keras 3 leaves an input's masked steps out of these.
    skips = kind in ("Mul", "Max", "Min") and not g.is_keras_2 and any(x.mask for x in xs)
    if skips and kind != "Mul":
        raise Unsupported("has masked inputs, which is not supported")
    operands = []
    for x in xs:
        x = g.where(x.mask, x, 1) if skips and x.mask else x
        while x.rank < rank:
            x = g.unsqueeze(x, 1)
        operands.append(x)
    if kind == "Mul":
        y = functools.reduce(lambda a, b: g.add(kind, a, b), operands)
    else:
        y = g.add(kind, *operands)
    return replace(g.where(mask, y, 0) if skips and mask else y, mask=mask)


def _concatenate(g: Graph, layer: Any, xs: list[Value]) -> Value:
    y = g.add("Concat", *xs, axis=layer.axis)
    if layer.axis % y.rank == y.rank - 1:
        return replace(y, mask=_merge_masks(g, xs))
    masks = [x.mask for x in xs if x.mask]
    if 0 < len(masks) < len(xs):
        raise Unsupported("joins steps with a mask and steps without, which is not supported")
    return replace(y, mask=g.add("Concat", *masks, axis=layer.axis % y.rank) if masks else None)


def _dot(g: Graph, layer: Any, xs: list[Value]) -> Value:
    if layer.normalize:
        raise Unsupported("has normalize=True, which is not supported")
    letters = iter(string.ascii_lowercase[2:])
    terms = [
        "a"
        + "".join("b" if index == axis % x.rank else next(letters) for index in range(1, x.rank))
        for x, axis in zip(xs, np.broadcast_to(layer.axes, 2), strict=True)
    ]
    result = "a" + "".join(terms).replace("a", "").replace("b", "")
    y = g.add("Einsum", *xs, rank=len(result), equation=f"{','.join(terms)}->{result}")
    return g.unsqueeze(y, 1) if y.rank == 1 else y


# Those that act only in training.
IDLE_LAYERS = [
    "ActivityRegularization",
    "AlphaDropout",
    "Dropout",
    "GaussianDropout",
    "GaussianNoise",
    "Identity",
    "SpatialDropout1D",
    "SpatialDropout2D",
]

# These take floats. Each passes its input's mask on, if Keras's layer supports masks.
LAYERS: dict[str, Callable[[Graph, Any, Value], Value]] = {
    "Activation": lambda g, layer, x: activate(g, layer.activation, x),
    "BatchNormalization": _batch_normalization,
    "Cropping1D": _crop,
    "Dense": _dense,
    "ELU": lambda g, layer, x: g.add("Elu", x, alpha=float(layer.alpha)),
    "Flatten": _flatten,
    "LayerNormalization": _layer_normalization,
    "LeakyReLU": _leaky_relu,
    "Normalization": _normalization,
    "Permute": lambda g, layer, x: g.add("Transpose", x, perm=[0, *layer.dims]),
    "PReLU": lambda g, layer, x: g.add("PRelu", x, g.weight(layer.alpha)),
    "ReLU": _relu,
    "RepeatVector": lambda g, layer, x: _repeat(g, x, 1, layer.n),
    "Rescaling": _rescaling,
    "Reshape": _reshape,
    "Softmax": _softmax,
    "UpSampling1D": _upsample,
}

# These take floats too, and work their mask out themselves.
MASK_LAYERS: dict[str, Callable[[Graph, Any, Any], Value]] = {
    "Add": functools.partial(_merge, "Sum"),
    "Average": functools.partial(_merge, "Mean"),
    "Concatenate": _concatenate,
    "Dot": _dot,
    "Masking": _masking,
    "Maximum": functools.partial(_merge, "Max"),
    "Minimum": functools.partial(_merge, "Min"),
    "Multiply": functools.partial(_merge, "Mul"),
    "Subtract": functools.partial(_merge, "Sub"),
}

for _axes in ("1D", "2D"):
    LAYERS[f"Conv{_axes}"] = _convolution
    LAYERS[f"Conv{_axes}Transpose"] = _transposed_convolution
    LAYERS[f"ZeroPadding{_axes}"] = _pad
    LAYERS[f"DepthwiseConv{_axes}"] = LAYERS[f"SeparableConv{_axes}"] = _depthwise
    LAYERS[f"AveragePooling{_axes}"] = functools.partial(_pool, "AveragePool")
    LAYERS[f"MaxPooling{_axes}"] = functools.partial(_pool, "MaxPool")
    MASK_LAYERS[f"GlobalAveragePooling{_axes}"] = functools.partial(_global_pool, "ReduceMean")
    MASK_LAYERS[f"GlobalMaxPooling{_axes}"] = functools.partial(_global_pool, "ReduceMax")
