"""The note that spells the compiler's flags as keywords."""

import pytest

import rnnc
from models import Layer, from_text
from rnnc._advice import add_keywords


@pytest.mark.parametrize(
    ("message", "keywords"),
    [
        ("--state: it needs fixed extents; add --dim batch=N", 'dim={"batch": N}'),
        ("add --dim a=N --dim 'b c=..MAX', or not", 'dim={"a": N, "b c": "..MAX"}'),
        ("add --shape x=time,10,3", 'shape={"x": "time,10,3"}'),
        ("add --stream x=1; or --const h=0 instead", 'stream={"x": 1}, const={"h": 0}'),
        ("fix it with --dim\n  note: add --dim steps=4.", 'dim={"steps": 4}'),
        ("add --external-weights, or another --target", "external_weights=True, target=..."),
        ("--state is wrong in a--dim; try tf2onnx --output m.onnx", None),
    ],
)
def test_spellings(message, keywords):
    note = f"\n  note: in Python, flags are keywords: {keywords}" if keywords else ""
    assert add_keywords(message, {"state": ("--state=h=hn",)}) == message + note


def test_an_error_of_the_compiler_gets_the_note(tmp_path):
    with pytest.raises(rnnc.CompileError, match=r"state={INPUT: OUTPUT}, stream={INPUT: TIME_AX"):
        rnnc.compile(Layer().save(tmp_path / "m.onnx"), step_batch=True)


def test_dynamic_axes_points_to_shape_where_there_is_no_free_axes(tmp_path):
    path = from_text(tmp_path / "m.onnx", "m (float[2] x) => (float[2] y) { y = Neg(x) }")
    with pytest.raises(TypeError, match="did you mean 'shape'"):
        rnnc.compile(path, dynamic_axes={"x": {0: "n"}})
