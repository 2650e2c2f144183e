"""What the importer works out from extents agrees with ONNX Runtime, which computes it."""

import itertools

import numpy as np

from harness import Library, Status, reference
from models import from_text

INT8, INT16, INT32, INT64, UINT32, FLOAT = 3, 5, 6, 7, 12, 1


def assert_equal_outputs(library, inputs):
    np.testing.assert_equal(library(inputs), reference(library.model, inputs))


def test_data_wraps_and_rounds(tmp_path):
    text = f"""m (float[n] x) => (int64[] wide, float[] real, int32[] half, bool[] negative,
        int64[] product, int64[] narrow, int64[] short, int64[] unsigned, int64[] capped,
        int64[] rounded, int64[] hash, float[] picked)
      <int32 big = {{100003}}, int32 two = {{2}}, int32 zero = {{0}}, int32 seven = {{7}},
       int64 big64 = {{100003}}, int64 limit = {{2147483647}}, float bigf = {{100003}},
       int64 huge = {{6364136223846793005}}, int64 seven64 = {{7}},
       float[7] table = {{0, 1, 2, 3, 4, 5, 6}}> {{
      n = Shape(x)
      n32 = Cast<to = {INT32}>(n)
      p = Mul(n32, big)
      wide = Cast<to = {INT64}>(p)
      real = Cast<to = {FLOAT}>(p)
      half = Div(p, two)
      negative = Less(p, zero)
      square = Mul(n32, n32)
      product = Cast<to = {INT64}>(square)
      n8 = Cast<to = {INT8}>(n)
      narrow = Cast<to = {INT64}>(n8)
      n16 = Cast<to = {INT16}>(n)
      short = Cast<to = {INT64}>(n16)
      p64 = Mul(n, big64)
      u = Cast<to = {UINT32}>(p64)
      unsigned = Cast<to = {INT64}>(u)
      capped = Min(p64, limit)
      f = Cast<to = {FLOAT}>(n)
      pf = Mul(f, bigf)
      rounded = Cast<to = {INT64}>(pf)
      h = Mul(n, huge)
      hash = Div(h, seven64)
      index = Mod(p, seven)
      picked = Gather(table, index)
    }}"""
    library = Library(from_text(tmp_path / "m.onnx", text), tmp_path)
    for n in (3, 201, 30001, 70001):
        assert_equal_outputs(library, {"x": np.zeros(n, np.float32)})


def test_a_shape_that_has_wrapped_is_refused(tmp_path):
    text = f"""m (float[n] x) => (float[] y) <int32 big = {{100003}}, int32[1] zero = {{0}}> {{
      n = Shape(x)
      n32 = Cast<to = {INT32}>(n)
      end = Mul(n32, big)
      y = Slice(x, zero, end)
    }}"""
    library = Library(from_text(tmp_path / "m.onnx", text), tmp_path)
    assert_equal_outputs(library, {"x": np.ones(5, np.float32)})
    call = library.prepare({"x": np.ones(5, np.float32)})
    call.dims["n"] = 30001
    assert call.invoke() == Status.EXTENT


def test_nearest_resize_breaks_ties_as_onnx_runtime_does(tmp_path):
    places = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"]
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    targets = [(7, 0.6), (5, 0.9), (9, 1.4), (21, 1.2), (14, 9), (20, 6), (26, 21), (15, 18)]
    nodes, constants = [], {}
    for index, (width, to) in enumerate(targets):
        constants[f"x{index}"] = np.arange(width, dtype=np.float32)
        is_size = isinstance(to, int)
        constants[f"to{index}"] = np.array([to], np.int64 if is_size else np.float32)
        for place, rounding in itertools.product(places, roundings):
            nodes.append(
                f'y{len(nodes)} = Resize<coordinate_transformation_mode = "{place}", '
                f'nearest_mode = "{rounding}">(x{index}, {", " * is_size}, to{index})'
            )
    parts = ", ".join(f"y{index}" for index in range(len(nodes)))
    text = f"""<ir_version: 9, opset_import: ["" : 19]> m () => (float[] y) {{
      {" ".join(nodes)} y = Concat<axis = 0>({parts}) }}"""
    assert_equal_outputs(Library(from_text(tmp_path / "m.onnx", text, **constants), tmp_path), {})
