"""WebAssembly: the code in Node, its ES module, and the example in a browser."""

import json
import shutil

import numpy as np
import onnx
import pytest

from browser import open_page
from harness import RNNC, ROOT, STRICT, Library, assert_close, reference, rnnc, run
from models import Layer, draw_layer, from_text, make_tagger_inputs, noise

WASM = ("--target", "wasm32")
PROGRAMS = ROOT / "test/e2e/programs"
PRELUDE = """
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { load, Model, ModelError } from "./net.mjs";
const given = JSON.parse(process.argv[2]);
const model = await load();
const print = (tensors) => console.log(JSON.stringify(tensors, (_, value) =>
  ArrayBuffer.isView(value) ? Array.from(value, Number) : value));
"""


def compile_for_web(model, folder, *flags):
    rnnc("compile", model, "-o", folder, "--name", "net", *WASM, *flags)
    return folder


def run_script(folder, script, inputs=None, flags=()):
    """Return what the script prints. It finds the inputs in `given`, as flat lists."""
    (folder / "script.mjs").write_text(PRELUDE + script)
    given = json.dumps({name: value.ravel().tolist() for name, value in (inputs or {}).items()})
    return json.loads(run("node", *flags, "script.mjs", given, cwd=folder).stdout or "null")


def assert_printed(printed, expected):
    flat = {name: value.ravel() for name, value in expected.items()}
    assert_close({name: np.array(value) for name, value in printed.items()}, flat)


@pytest.fixture(scope="module")
def plain(tagger, tmp_path_factory):
    return compile_for_web(tagger, tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def stateful(tagger, tmp_path_factory):
    return compile_for_web(tagger, tmp_path_factory.mktemp("stateful"), "--state", "h=hn")


@pytest.mark.parametrize("seed", range(3))
def test_layers_verify_in_node(seed, tmp_path):
    rnnc("verify", draw_layer(seed).save(tmp_path / "m.onnx"), *WASM)


@pytest.mark.parametrize("kind", ["f16", "int8"])
def test_narrow_weights_give_what_they_do_on_x86(kind, tmp_path):
    layer = Layer(steps=1, width=19, hidden=21)
    model, flags = layer.save(tmp_path / "m.onnx"), ("--weights", kind)
    compile_for_web(model, tmp_path, *flags)
    printed = run_script(tmp_path, "print(model.run(given))", layer.make_inputs())
    native = Library(model, tmp_path / "x86", "--target", "x86-64", *flags)
    assert_printed(printed, native(layer.make_inputs()))


def test_bench_gives_a_time(tagger):
    report = json.loads(rnnc("bench", tagger, *WASM, "--seconds", "0", "--json").stdout)
    assert report["nanoseconds"] > 0


def test_module_that_no_engine_would_take_is_refused(tmp_path):
    text = "m (int64[1] row) => (float[1, 1024] y) { y = Gather(table, row) }"
    model = onnx.load(from_text(tmp_path / "m.onnx", text))
    table = model.graph.initializer.add(name="table", dims=[2**18 + 1, 1024])
    table.data_type, table.data_location = onnx.TensorProto.FLOAT, onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table")
    onnx.save(model, tmp_path / "m.onnx")
    with open(tmp_path / "table", "wb") as file:
        file.truncate(2**30 + 4096)
    errors = rnnc("compile", tmp_path / "m.onnx", "-o", tmp_path / "out", *WASM, status=1).stderr
    assert "can hold 1073741824; add --external-weights" in errors


def test_missing_node_is_named(tagger):
    assert "nodejs" in run(RNNC, "verify", tagger, *WASM, status=1, env={"PATH": "/none"}).stderr


def test_archive_links_into_a_c_program(plain):
    (plain / "app.c").write_text(
        '#include "net.h"\n'
        "size_t size(size_t time) {\n"
        "  net_inputs in = {0};\n"
        "  in.dims.time = time;\n"
        "  return net_workspace_size(&in);\n"
        "}\n"
    )
    link = ["-nostdlib", "-Wl,--no-entry,--export=size", "app.c", "libnet.a", "-o", "app.wasm"]
    run("clang-22", "--target=wasm32", "-ffreestanding", *STRICT, *link, cwd=plain)
    script = """
    const { size } = (await WebAssembly.instantiate(readFileSync("app.wasm"))).instance.exports;
    print([size(0), size(3) > 0]);"""
    assert run_script(plain, script) == [-1, True]


def test_module_takes_plain_numbers_and_finds_extents(tagger, plain):
    inputs = make_tagger_inputs(5)
    script = """
    const outputs = model.run(given);
    assert.deepEqual(model.outputShapes(given), { scores: [5, 1, 2, 3], hn: [1, 2, 9] });
    for (const tokens of [BigInt64Array.from(given.tokens, BigInt), Uint8Array.from(given.tokens)])
      assert.deepEqual(model.run({ ...given, tokens }), outputs);
    // A long call makes the memory grow, which must not touch what the caller holds.
    model.run({ ...given, tokens: new Int32Array(100000) });
    assert.deepEqual(model.run(given), outputs);
    print(outputs);"""
    assert_printed(run_script(plain, script, inputs), reference(tagger, inputs))


def test_module_names_each_mistake(plain):
    script = """
    const refuses = (change, pattern, options) =>
      assert.throws(() => model.run({ ...given, ...change }, options), pattern);
    refuses({ h: undefined }, /input 'h' is missing/);
    refuses({ x: [1] }, /no input 'x'; there are { tokens, lengths, h }/);
    refuses({ h: [1, 2] }, /'h' has 2 elements, but its shape is \\[1, 2, 9\\]/);
    refuses({ tokens: [1, 2, 3] }, /'tokens' has 3 elements/);
    refuses({ tokens: [] }, /'time' is 0, but must be from 1/);
    refuses({ tokens: [1, 2.5] }, /'tokens' is int64, but \\[1\\] is number 2.5/);
    refuses({ tokens: [[1], [2]] }, /tensors are flat/);
    refuses({ lengths: [1, 2 ** 31] }, /'lengths' is int32/);
    refuses({ h: Array(18).fill("1") }, /'h' is float32/);
    refuses({}, /time=7/, { dims: { time: 7 } });
    refuses({}, /no option 'time'/, { time: 4 });
    refuses({}, /'hn' needs a Float32Array of 18/, { outputs: { hn: new Float32Array(3) } });
    for (const token of [11, -12, 2 ** 32])
      refuses({ tokens: Array(8).fill(token) }, (e) => e instanceof ModelError && e.status === 3);
    refuses({ lengths: [9, 1] }, { status: 4, message: /sequence length/ });
    assert.throws(() => model.stream(), /no state/);
    assert.throws(() => model.loadWeights(new Uint8Array(64)), /built in/);
    await assert.rejects(load({ wasm: "absent.wasm" }), /absent.wasm/);"""
    run_script(plain, script, make_tagger_inputs())


def test_module_refuses_the_wasm_of_another_build(plain, stateful):
    script = (
        f"""await assert.rejects(load({{ wasm: "{stateful}/net.wasm" }}), /different builds/)"""
    )
    run_script(plain, script)


def test_module_has_every_type_and_asks_for_ambiguous_extents(tmp_path):
    text = """m (bool[n, m] pick, int64[n, m] a, int64 b, double[2] d, float16[1] half)
        => (int64[n, m] y, bool[n, m] z, double[2] e, float16[1] less) {
      y = Where(pick, a, b)
      z = Not(pick)
      e = Neg(d)
      less = Neg(half)
    }"""
    script = """
    const inputs = { pick: [true, 0], a: [-(2 ** 40), 1], b: 2n ** 62n + 1n, d: [0.5, 2] };
    assert.throws(() => model.run({ ...inputs, half: [1] }, { dims: { n: 1 } }), /float16 bits/);
    inputs.half = Uint16Array.of(0x3c00);
    assert.throws(() => model.run(inputs), /extent of 'n'/);
    assert.deepEqual(model.run(inputs, { dims: { n: 1 } }), {
      y: BigInt64Array.of(-(2n ** 40n), 2n ** 62n + 1n),
      z: Uint8Array.of(0, 1),
      e: Float64Array.of(-0.5, -2),
      less: Uint16Array.of(0xbc00),
    });"""
    run_script(compile_for_web(from_text(tmp_path / "m.onnx", text), tmp_path), script)


def test_streams_keep_their_own_state(tagger, stateful):
    inputs = make_tagger_inputs()
    script = """
    const { h, ...inputs } = given;
    const [stream, other] = [model.stream(), model.stream()];
    stream.state.h.set(h);
    const saved = stream.save();
    assert.throws(() => stream.step({ ...inputs, tokens: Array(8).fill(99) }), ModelError);
    const fromZeros = other.step(inputs);
    const { scores } = stream.step(inputs);
    print({ scores, hn: stream.state.h });
    other.restore(saved);
    assert.deepEqual(other.step(inputs).scores, scores);
    stream.reset();
    assert.deepEqual(stream.step(inputs), fromZeros);"""
    assert_printed(run_script(stateful, script, inputs), reference(tagger, inputs))


def test_chunks_of_any_length_give_the_whole_sequence(tmp_path):
    model = Layer(optional={"B"}, outputs={"y"}).save(tmp_path / "m.onnx")
    script = """
    const stream = model.stream();
    const chunks = [[0, 1], [1, 1], [1, 7], [7, 9]].map(([a, b]) => given.x.slice(5 * a, 5 * b));
    print({ y: chunks.flatMap((x) => [...stream.step({ x }).y]) });"""
    inputs = {"x": noise(9, 1, 5)}
    printed = run_script(compile_for_web(model, tmp_path, "--stream", "x=0"), script, inputs)
    assert_printed(printed, reference(model, inputs))


def test_flush_gives_the_frames_that_were_waiting(tmp_path):
    text = "m (float[1, 1, time] x) => (float[1, 1, time] y) { y = Conv<pads = [2, 2]>(x, W) }"
    model, inputs = from_text(tmp_path / "m.onnx", text, W=noise(1, 1, 5)), {"x": noise(1, 1, 9)}
    script = """
    const stream = model.stream();
    const cut = ({ y, y_length }) => [...y.subarray(0, Number(y_length[0]))];
    assert.equal((await import("./net.mjs")).description.latency, 2);
    const whole = cut(stream.flush(given));
    const parts = [[0, 1], [1, 9]].map(([a, b]) => cut(stream.step({ x: given.x.slice(a, b) })));
    parts.push(cut(stream.flush()));
    assert.deepEqual(parts.map((part) => part.length), [0, 7, 2]);
    print([{ y: whole }, { y: parts.flat() }]);"""
    expected = reference(model, inputs)
    for printed in run_script(compile_for_web(model, tmp_path, "--stream", "x=2"), script, inputs):
        assert_printed(printed, expected)

    script = """
    assert.throws(() => model.stream().flush(), /step 2 more zeros/);
    print(model.stream().step({ x: [...given.x, 0, 0] }));"""
    compile_for_web(model, tmp_path, "--stream", "x=2", "--fixed-delay")
    assert_printed(run_script(tmp_path, script, inputs), {"y": np.append([0, 0], expected["y"])})


def test_empty_chunk_repeats_the_streams_last_answer(tmp_path):
    text = """m (float[time, 1, 5] x) => (float[1, 1, 3] y) {
      all, y = GRU<hidden_size = 3>(x, W, R)
    }"""
    model = from_text(tmp_path / "m.onnx", text, W=noise(1, 9, 5), R=noise(1, 9, 3))
    script = """
    const [stream, other, zeros] = [model.stream(), model.stream(), new Float32Array(3)];
    const outputs = {};
    const y = stream.step(given, { outputs }).y.slice();
    assert.deepEqual(other.step({ x: [] }).y, zeros);
    other.step({ x: [1, 2, 3, 4, 5] });
    assert.deepEqual(stream.step({ x: [] }, { outputs }).y, y);
    print(stream.step({ x: [] }));
    other.restore(stream.save());
    assert.deepEqual(other.step({ x: [] }).y, y);
    stream.reset();
    assert.deepEqual(stream.step({ x: [] }).y, zeros);"""
    inputs = {"x": noise(4, 1, 5)}
    printed = run_script(compile_for_web(model, tmp_path, "--stream", "x=0"), script, inputs)
    assert_printed(printed, reference(model, inputs))


def test_draws_go_on_from_step_to_step(tmp_path):
    text = """m (float[4] x, float[4] h) => (float[4] y, float[4] hn) {
      hn = Add(x, h)  y = RandomUniformLike(x)
    }"""
    script = """
    const draw = (stream, options) => stream.step(given, options).y.join();
    const [stream, other, seeded] = [model.stream(), model.stream(), { seed: 7 }];
    assert.notEqual(draw(stream), draw(other));
    stream.reset();
    const first = draw(stream, seeded);
    other.restore(stream.save());
    const second = draw(stream, seeded);
    assert.notEqual(second, first);
    assert.equal(draw(other, seeded), second);
    stream.reset();
    assert.equal(draw(stream, seeded), first);
    print({});"""
    compiled = compile_for_web(from_text(tmp_path / "m.onnx", text), tmp_path, "--state", "h=hn")
    run_script(compiled, script, {"x": noise(4)})


def test_call_with_its_own_outputs_allocates_nothing(stateful):
    script = """
    const stream = model.stream();
    const inputs = { tokens: given.tokens, lengths: Int32Array.from(given.lengths) };
    const options = { outputs: {} };
    const repeat = (times) => { while (times--) stream.step(inputs, options); };
    repeat(2000);
    gc();
    const before = process.memoryUsage().heapUsed;
    repeat(5000);
    print((process.memoryUsage().heapUsed - before) / 5000);"""
    # No optimiser removes garbage, and no collection hides it. The least object has 12 bytes.
    flags = ["--expose-gc", "--min-semi-space-size=64", "--no-opt", "--no-sparkplug"]
    assert run_script(stateful, script, make_tagger_inputs(), flags) < 4


def test_module_loads_other_weights(tmp_path):
    first, second = (Layer(seed=seed).save(tmp_path / f"{seed}.onnx") for seed in (0, 5))
    compile_for_web(first, tmp_path, "--external-weights")
    rnnc("weights", second, "--for", tmp_path / "net.json", "-o", tmp_path / "second.weights")
    script = """
    const before = model.run(given);
    const blob = readFileSync("second.weights");
    assert.throws(() => model.loadWeights(blob.subarray(0, -1)), { status: 7 });
    assert.deepEqual(model.run(given), before);
    assert.throws(() => new Model(readFileSync("net.wasm")).run(given), /no weights yet/);
    model.loadWeights(blob);
    print([before, model.run(given)]);"""
    inputs = Layer().make_inputs()
    for printed, model in zip(run_script(tmp_path, script, inputs), (first, second), strict=True):
        assert_printed(printed, reference(model, inputs))


def test_declarations_accept_good_calls_and_no_others(plain, stateful, tmp_path):
    shutil.copy(plain / "net.d.mts", tmp_path / "plain.d.mts")
    shutil.copy(stateful / "net.d.mts", tmp_path / "stateful.d.mts")
    shutil.copy(PROGRAMS / "typed_calls.mts", tmp_path)
    flags = ["--strict", "--noEmit", "--target", "es2022", "--module", "node16"]
    run("tsc", *flags, "--skipDefaultLibCheck", "--typeRoots", ".", "typed_calls.mts", cwd=tmp_path)


def test_page_goes_on_with_what_is_typed(tmp_path):
    site = shutil.copytree(ROOT / "examples/web", tmp_path / "site")
    rnnc("compile", site / "fables.onnx", "-o", site / "out", *WASM, "--stream", "tokens=0")
    with open_page(site, tmp_path / "profile") as page:
        page.wait_until("!document.getElementById('status').textContent.startsWith('Loading')")
        assert "letters in" in page.evaluate("document.getElementById('status').textContent")
        page.evaluate("document.getElementById('daring').value = 0.1; text.focus()")
        page.type("Once upon a time, the tort")
        assert page.evaluate("suggestion.textContent").startswith("oise ")
        page.evaluate("accept.click()")
        assert page.evaluate("text.value") == "Once upon a time, the tortoise"
        page.take_screenshot(tmp_path / "page.png")


def test_model_runs_in_an_audio_worklet(tmp_path):
    text = """m (float[time, 1, 1] x) => (float[time, 1, 1, 1] y) {
      h = GRU<hidden_size = 8>(x, W, R)
      y = MatMul(h, V)
    }"""
    tensors = {"W": noise(1, 24, 1), "R": noise(1, 24, 8) / 3, "V": noise(8, 1)}
    model = from_text(tmp_path / "m.onnx", text, **tensors)
    site = compile_for_web(model, tmp_path / "site", "--stream", "x=0")
    shutil.copy(PROGRAMS / "worklet.mjs", site)
    shutil.copy(PROGRAMS / "render.mjs", site)
    inputs = {"x": noise(384, 1, 1)}
    with open_page(site, tmp_path / "profile") as page:
        samples = json.dumps(inputs["x"].ravel().tolist())
        y = page.evaluate(f"import('./render.mjs').then(({{ render }}) => render({samples}))")
    assert_printed({"y": y}, reference(model, inputs))
