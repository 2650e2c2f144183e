"""`rnnc report`, as Chromium shows it."""

import json
import re
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import onnx
import pytest

from browser import open_page
from harness import rnnc
from models import from_text, noise, weights

QUICK = ("--seconds", "0.02")
STREAM = ("--stream", "x=0", "--dim", "steps=1")
NET = """net (float[time, 1, 16] x) => (float[time, 1, 1, 4] chances) {
  front = MatMul(x, F)
  memory = GRU<hidden_size = 48, linear_before_reset = 1>(front, W, R)
  scores = MatMul(memory, V)
  biased = Add(scores, B)
  chances = Softmax(biased)
}"""
LAYERS = ["MatMul for 'front'", "GRU for 'memory'", "MatMul for 'scores'", "Softmax for 'chances'"]
READ_TABLE = """Object.fromEntries([...document.querySelectorAll('#%s tbody tr')].map((row) =>
  [row.cells[0].textContent, [...row.cells].slice(1).map((cell) =>
    [cell.firstChild.nodeType == 3 ? cell.firstChild.data : '', cell.lastChild.textContent])]))"""
# The boxes that each path leaves and enters, found from where its ends lie on the screen.
READ_PATHS = """[...document.querySelectorAll('%s')].map((path) =>
  [0, path.getTotalLength()].map((along) => {
    const {x, y} = path.getPointAtLength(along).matrixTransform(path.getScreenCTM());
    return [...document.querySelectorAll('.box')].find((box) => {
      const {left, right, top, bottom} = box.getBoundingClientRect();
      return left - 1 <= x && x <= right + 1 && top - 1 <= y && y <= bottom + 1;
    }).firstChild.textContent;
  }))"""


@pytest.fixture
def net(tmp_path):
    tensors = {
        "F": weights(16, 24),
        "W": weights(1, 144, 24),
        "R": weights(1, 144, 48),
        "V": 8 * weights(48, 4),
        "B": noise(4) / 10,
    }
    return from_text(tmp_path / "net.onnx", NET, **tensors)


@contextmanager
def show(model, *flags):
    site = model.parent / "site"
    rnnc("report", model, *flags, *QUICK, "-o", site / "index.html")
    assert [path.name for path in site.iterdir()] == ["index.html"]
    with open_page(site, model.parent / "profile") as page:
        yield page
        assert page.evaluate("performance.getEntriesByType('resource').length") == 0
        assert page.list_problems() == []


def read_table(page, name):
    """Give each row's cells, each as its figure and its small print."""
    return page.evaluate(READ_TABLE % name)


def read_paths(page, selector):
    return {tuple(ends) for ends in page.evaluate(READ_PATHS % selector)}


def read_texts(page, selector):
    return page.evaluate(f"[...document.querySelectorAll('{selector}')].map((e) => e.textContent)")


def to_number(text):
    number, unit = re.search(r"([\d,.]+) ?(\w*)", text).groups()
    return float(number.replace(",", "")) * {"kB": 1e3, "MB": 1e6, "us": 1e3}.get(unit, 1)


def test_host_report_draws_the_layers_and_their_limits(net):
    with show(net, "--at", "time=20") as page:
        order = ["x", *LAYERS, "chances"]
        assert read_texts(page, ".box bdi") == order
        assert read_paths(page, ".edge") == set(pairwise(order))
        assert read_paths(page, ".loop") == {(LAYERS[1], LAYERS[1])}
        assert read_texts(page, ".labels bdi") == ["20 steps in a call"]
        assert f"{20 * 144 * (24 + 48):,} multiply-adds" in read_texts(page, ".box small")
        time = read_table(page, "time")
        assert all(re.match(r"limit .*, (arithmetic|memory)", time[n][0][1]) for n in LAYERS)
        # The workspace has no bound, so it is that of 20 steps.
        assert to_number(read_table(page, "ram")[LAYERS[1]][0][0]) >= 20 * 48 * 4 - 50
        assert not page.evaluate("document.getElementById('error')")


@pytest.mark.parametrize(
    ("target", "unit"),
    [("cortex-m4", "cycles"), ("cortex-m55", "instructions"), ("esp32c3", "instructions")],
)
def test_figures_of_a_microcontroller_are_those_of_the_other_commands(net, target, unit):
    flags = (*STREAM, "--target", target)
    with show(net, *flags, "--weights", "f32", "--weights", "int8", "--frames", "60") as page:
        assert read_texts(page, "#summary thead th") == ["", f"{target}, f32", f"{target}, int8"]
        assert read_paths(page, ".loop") == {(LAYERS[1], LAYERS[1])}
        assert read_texts(page, ".labels bdi") == ["state: 192 B"]
        tables = {name: read_table(page, name) for name in ("summary", "time", "flash", "ram")}
        (curve,) = page.evaluate(
            "[...document.querySelectorAll('polyline:not(.largest)')].map((p) => p.points.length)"
        )
    assert curve == 50
    assert re.fullmatch(r"\d+ of 60", tables["summary"]["Top class of chances"][1][0])
    assert 1e-5 < float(tables["summary"]["Error of chances"][1][0]) < 5e-2

    for column, kind in enumerate(["f32", "int8"]):
        counted = json.loads(rnnc("bench", net, *flags, "--weights", kind, "--json").stdout)[unit]
        summary = rnnc("compile", net, *flags, "--weights", kind, "-o", net.parent / "out").stderr
        flash, ram = (re.search(rf"{n} +(.*?):", summary)[1] for n in ("flash", "RAM"))
        for name, total in [("time", f"{counted:,} {unit}"), ("flash", flash), ("ram", ram)]:
            *rows, whole = (cells[column][0] for cells in tables[name].values())
            assert whole == total
            assert sum(to_number(row) for row in rows if row) == pytest.approx(
                to_number(total),
                rel=0.02,
                abs=100,  # The figures are rounded to 0.1 kB.
            )
        time, limit = map(to_number, tables["time"][LAYERS[1]][column])
        assert limit < time
        assert time > counted * 0.7
    wide, narrow = (to_number(cell[1]) for cell in tables["flash"][LAYERS[1]])
    assert wide == pytest.approx(4 * 144 * (24 + 48), rel=0.05)
    assert narrow < wide / 3


def test_a_stack_shares_its_state_tensor_and_a_skip_has_its_edge(tmp_path):
    text = """stack (float[1, 1, 8] x, float[2, 1, 8] h) => (float[1, 1, 8] y, float[2, 1, 8] hn) {
      h1, h2 = Split<axis = 0>(h)
      unused1, a = GRU<hidden_size = 8>(x, W1, R1, "", "", h1)
      unused2, b = GRU<hidden_size = 8>(a, W2, R2, "", "", h2)
      hn = Concat<axis = 0>(a, b)
      head = MatMul(b, V)
      y = Add(head, x)
    }"""
    tensors = {n: weights(1, 24, 8, seed=at) for at, n in enumerate(["W1", "R1", "W2", "R2"])}
    model = from_text(tmp_path / "stack.onnx", text, V=weights(8, 8), **tensors)
    for flags, selector in [((), ".loop.passed"), (("--state", "h=hn"), ".loop:not(.passed)")]:
        with show(model, *flags) as page:
            x, first, second, head, y = read_texts(page, ".box bdi")
            edges = {(x, first), (first, second), (second, head), (x, head), (head, y)}
            assert read_paths(page, ".edge") == edges
            assert read_paths(page, selector) == {(first, first), (second, second)}
            assert read_texts(page, ".labels bdi") == ["h: 32 B", "h: 32 B"]


@pytest.fixture
def strided(tmp_path):
    text = """strided (float[1, 8, time] x) => (float[half, 1, 1, 5] y) {
      scaled = Tanh(x)
      frames = Conv<pads = [2, 2], strides = [4]>(scaled, K)
      steps = Transpose<perm = [2, 0, 1]>(frames)
      memory = LSTM<hidden_size = 64>(steps, W, R)
      scores = MatMul(memory, V)
      y = Softmax(scores)
    }"""
    tensors = {"K": weights(16, 8, 5), "W": weights(1, 256, 16), "R": weights(1, 256, 64)}
    return from_text(tmp_path / "strided.onnx", text, V=weights(64, 5), **tensors)


def test_a_strided_stream_is_a_chain_and_is_counted_at_its_busiest(strided):
    flags = ("--stream", "x=2", "--dim", "steps=1", "--target", "cortex-m4", "--weights", "int8")
    with show(strided, *flags, "--frames", "200") as page:
        boxes = read_texts(page, ".box bdi")
        assert [box.split()[0] for box in boxes[:4]] == ["x", "Tanh", "Conv", "LSTM"]
        assert read_paths(page, ".edge") == set(pairwise(boxes))
        summary = read_table(page, "summary")
    assert summary["Top class of y"][0][0].endswith(" of 50")
    assert "busiest of each 4 calls" in summary["A call"][0][1]
    figures = json.loads(rnnc("bench", strided, *flags, "--json").stdout)
    assert figures["period"] == 4
    assert to_number(summary["A call"][0][0]) == figures["cycles"]
    # An instruction makes at most two of the LSTM's products.
    assert figures["instructions"] > 256 * (16 + 64) / 2


def test_external_weights_count_for_their_layers(net):
    with show(net, *STREAM, "--external-weights") as page:
        assert to_number(read_table(page, "flash")[LAYERS[1]][0][1]) > 4 * 144 * (24 + 48) - 100


def test_error_that_builds_up_rises_in_the_chart(tmp_path):
    text = """total (float[time, 32] x) => (float[time, 32] y) {
      step = MatMul(x, W)
      y = CumSum(step, axis)
    }"""
    model = from_text(tmp_path / "m.onnx", text, W=weights(32, 32), axis=np.array(0))
    # The sums stay below 1, so that the error is not taken relative to them.
    np.save(tmp_path / "x.npy", np.tile(noise(1, 32), (400, 1)) / 1000)
    flags = ("--stream", "x=0", "--weights", "int8", "--input", tmp_path / "x.npy")
    with show(model, *flags) as page:
        assert "x.npy" in read_texts(page, "p")[0]
        heights = page.evaluate("[...document.querySelector('polyline').points].map((p) => -p.y)")
    assert len(heights) == 50
    assert heights == sorted(heights)
    assert heights[-1] > heights[0]


def test_a_validation_set_counts_each_example(net):
    np.save(net.parent / "set.npy", noise(7, 10, 1, 16))
    flags = ("--dim", "time=10", "--input", net.parent / "set.npy")
    with show(net, *flags, "--weights", "f16", "--weights", "int8", "--weights", "memory=f16") as p:
        assert [cell[0][-5:] for cell in read_table(p, "summary")["Top class of chances"]] == [
            "of 70"
        ] * 2
        assert p.evaluate("document.querySelector('polyline').points.length") == 10
        assert ["memory=f16" in command for command in read_texts(p, "pre")] == [False, True]


def test_names_stay_text(net):
    names = ['</title><img src=x onerror="alert(1)">', '"><script>alert(2)</script>{{version}}&lt;']
    model = onnx.load(net)
    model.graph.node[1].name, model.graph.node[0].name = names[0], "é" * 80 + "\x1b[2J\n"
    model.graph.node[0].input[0] = model.graph.input[0].name = names[1]
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "<b>time"
    model.graph.node[-1].output[0] = model.graph.output[0].name = "<i>y"
    path = net.with_name("<h2>'net.onnx")
    onnx.save(model, path)
    with show(path, "--weights", "int8", "--rename", f"{names[1]}=x") as page:
        assert read_texts(page, "script, img, b, i:not([class])") == []
        assert page.evaluate("document.title") == "<h2>'net.onnx: rnnc report"
        tips = page.evaluate("[...document.querySelectorAll('.box')].map((box) => box.title)")
        assert tips[0].startswith(names[1])
        assert tips[2] == f"GRU '{names[0]}'"
        assert "\ufffd" not in page.evaluate("document.body.innerText")
        assert str(net.parent) not in page.evaluate("document.documentElement.outerHTML")


def test_a_large_model_joins_its_small_layers(tmp_path):
    lines = [f"v{at + 1} = MatMul(v{at}, W{at})" for at in range(60)]
    sizes = [8] * 50 + [256] + [8] * 10
    tensors = {f"W{at}": weights(sizes[at], sizes[at + 1], seed=at) for at in range(60)}
    text = "m (float[1, 8] v0) => (float[1, 8] v60) {" + "\n".join(lines) + "}"
    with show(from_text(tmp_path / "m.onnx", text, **tensors), "--unroll", "0") as page:
        boxes = read_texts(page, ".box:not(.port) bdi")
    joined = [int(title.split()[0]) for title in boxes if title.endswith("smaller layers")]
    assert joined
    assert len(boxes) - len(joined) + sum(joined) == 60
    assert {"MatMul for 'v50'", "MatMul for 'v51'"} <= set(boxes)


def test_code_that_cannot_be_timed_here_still_has_its_memory(net):
    with show(net, *STREAM, "--target", "macos-arm64", "--target", "aarch64") as page:
        assert [cell[0] for cell in read_table(page, "summary")["A call"]] == ["not timed"] * 2
        for figure, parts in read_table(page, "flash")[LAYERS[1]]:
            assert to_number(figure) > to_number(parts) > 40_000


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (("--target", "native", "--target", "cortex-m44"), 2, "cortex-m44"),
        (("--target", "sm_90", "--weights", "f32", "--weights", "int8"), 2, "is a GPU"),
        (("--weights", "int8", "--weights", "memroy=f32"), 2, "did you mean 'memory'"),
        (("--timeout", "5"), 2, "--timeout is for emulators"),
        (("--step-batch", *STREAM), 2, "no use for --step-batch"),
        (("--frames", "5"), 2, "--frames needs"),
        (("--input", "missing.npy"), 1, "missing.npy"),
    ],
)
def test_a_refusal_leaves_the_old_page(net, flags, status, words):
    page = net.with_name("report.html")
    page.write_text("old")
    assert words in rnnc("report", net, *flags, *QUICK, "-o", page, status=status).stderr
    assert page.read_text() == "old"


def test_a_new_folder_has_the_usual_permissions(net):
    (net.parent / "usual").mkdir()
    rnnc("report", net, *QUICK, "-o", net.parent / "new/report.html")
    assert (net.parent / "new").stat().st_mode == (net.parent / "usual").stat().st_mode


def test_the_page_cannot_replace_the_model(net):
    before = net.read_bytes()
    rnnc("report", net, *QUICK, "-o", net, status=1)
    assert net.read_bytes() == before
