"""`onnxsmith.Session`, against NumPy and ONNX Runtime's own Python interface."""

import gc
import json
import multiprocessing
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from commands import normal, parse, write
from matching import needs_cuda

import onnxsmith
from onnxsmith import Error, Port, Session

SUBTRACT = "(float[n, 3] a, float[n, 3] b) => (float[n, 3] y, int64[2] size) {{ {} }}".format(
    "y = Sub(a, b) size = Shape(y)"
)


def load(graph, opset=18, **options):
    return Session(parse(graph, opset), **options)


def identity_of(dtype):
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    ports = [[onnx.helper.make_tensor_value_info(name, code, None)] for name in "xy"]
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", "x", "y")], "g", *ports)
    opsets = [onnx.helper.make_opsetid("", 21)]
    return Session(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10))


def test_inputs_go_by_position_keyword_or_dict():
    session, a, b = load(SUBTRACT), normal(2, 3), normal(2, 3, seed=1)
    calls = [session(a, b), session(b=b, a=a), session(a, b=b), session({"b": b, "a": a})]
    for y, size in [*calls, session.run(None, {"a": a, "b": b})]:
        np.testing.assert_array_equal(y, a - b)
        assert size.tolist() == [2, 3]
    picked = session.run(["size", "y", "size"], {"a": a, "b": b})
    assert [output.shape for output in picked] == [(2,), (2, 3), (2,)]


def test_a_model_is_a_path_bytes_a_proto_or_text(tmp_path):
    path = write(tmp_path / "modèle 1.onnx", SUBTRACT)
    (text := tmp_path / "m.onnxtxt").write_text(onnx.printer.to_text(onnx.load(path)))
    for model in (path, str(path), path.read_bytes(), onnx.load(path), text):
        assert Session(model, quiet=True)([[3, 2, 1]], [[1, 1, 1]])[0].tolist() == [[2, 1, 0]]


def test_ports_are_those_that_onnx_runtime_gives():
    model = parse(
        "(float[n, ?] x, seq(int64[2]) s, float w) => (float[n, ?] y, int64 k)"
        "{ y = Mul(x, w) k = SequenceLength(s) }",
        w=np.float32(2),
    )
    ours, theirs = Session(model), onnxruntime.InferenceSession(model.SerializeToString())
    assert ours.inputs[0] == Port("x", "tensor(float)", "float32", ["n", None])
    for mine, wanted in [
        (ours.get_inputs(), theirs.get_inputs()),
        (ours.get_outputs(), theirs.get_outputs()),
        (ours.initializers, theirs.get_overridable_initializers()),
    ]:
        assert [(p.name, p.type) for p in mine] == [(p.name, p.type) for p in wanted]
    x, s = normal(1, 2), [np.zeros(2, np.int64)] * 3
    np.testing.assert_array_equal(ours(x, s)[0], x * 2)
    y, k = ours(x, s, w=3)
    np.testing.assert_array_equal(y, x * 3)
    assert k == 3


@pytest.mark.parametrize(
    "dtype",
    [
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
        *("bool", "float16", "float32", "float64"),
        *(ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2fnuz),
    ],
)
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_every_type_comes_back_as_it_went(dtype, shape):
    x = np.asarray(np.arange(np.prod(shape)).reshape(shape) + 1).astype(dtype)
    session = identity_of(dtype)
    (y,) = session(x)
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())
    tensor = torch.tensor(x.astype(np.float64)).to(getattr(torch, x.dtype.name))
    (z,) = session(tensor)
    assert (z.dtype, z.shape) == (tensor.dtype, tensor.shape)
    assert z.double().tolist() == tensor.double().tolist()


@pytest.mark.parametrize(("name", "code"), [("int4", 22), ("uint4", 21)])
def test_types_narrower_than_a_byte_are_packed(name, code):
    graph = f"""({name}[5] q, float[5] x) => (float[5] y, {name}[5] p) <float one = {{1}}> {{
        y = DequantizeLinear(q, one) p = QuantizeLinear<output_dtype = {code}>(x, one) }}"""
    values = np.array([1, 7, -3 if name == "int4" else 12, 0, 5], np.float32)
    y, p = load(graph, 21)(values.astype(getattr(ml_dtypes, name)), values)
    assert y.tolist() == p.astype(np.float32).tolist() == values.tolist()
    assert p.dtype == getattr(ml_dtypes, name)


def test_strings_sequences_optionals_and_maps():
    texts = [["", "naïve\0x"], ["日本語", "b"]]
    for given in (texts, np.array(texts), np.array(texts, object)):
        assert identity_of(object)(given)[0].tolist() == texts

    (parts,) = load("(float[4] x) => (seq(float[?]) y) { y = SplitToSequence(x) }")([1, 2, 3, 4])
    assert [part.tolist() for part in parts] == [[1], [2], [3], [4]]

    optional = load("(optional(float[1]) x) => (bool y) { y = OptionalHasElement(x) }")
    assert [optional(*args)[0] for args in ([], [None], [normal(1)])] == [False, False, True]

    maps = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 18, "ai.onnx.ml" : 1]>
        g (map(string, float) m) => (seq(map(int64, float)) y) {
            v = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(m)
            y = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 9]>(v) }""")
    assert Session(maps)({"b": 2.0, "a": 0.5}) == [[{7: 0.5, 9: 2.0}]]


def test_any_layout_is_read_right():
    session, x = identity_of("float32"), normal(4, 6)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1)
    for view in (x.T, x[::-1, ::2], np.broadcast_to(x[0], (2, 6)), x.astype(">f4"), unaligned):
        np.testing.assert_array_equal(session(view)[0], view)
    t = torch.from_numpy(x)
    negated = torch.complex(t, t).conj().imag[:1, :1]
    for view in (t.T, t[1:], t[:1].expand(3, 6), torch.nn.Parameter(t), negated):
        assert torch.equal(session(view)[0], view)


def test_output_shapes_follow_the_data_and_outputs_are_the_callers():
    session = load("(float[n] x) => (int64[1, ?] y, float[n] x) { y = NonZero(x) }")
    x = np.array([0, 2, 0, 4], np.float32)
    (first, same), (second, _) = session(x), session(x[:1])
    del session
    gc.collect()
    same += 1
    assert (first.tolist(), second.shape) == ([[1, 3]], (1, 0))
    assert (x.tolist(), same.tolist()) == ([0, 2, 0, 4], [1, 3, 1, 5])


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.parametrize("zeros", [np.zeros, torch.empty], ids=["numpy", "torch"])
def test_inputs_are_not_copied(zeros):
    """Pages that were never touched take no memory, until something copies them."""
    session = load("(uint8[n] x) => (int64[1] y) { y = Shape(x) }")
    peak = Path("/proc/self/clear_refs")
    x = zeros(1 << 28, dtype=np.uint8 if zeros is np.zeros else torch.uint8)
    peak.write_text("5")
    before = resident_bytes()
    assert session(x)[0].tolist() == [1 << 28]
    status = Path("/proc/self/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) * 1024 - before < 1 << 25


def growth_in_tenths(convert):
    session, x = load("(float[n] x) => (float[n] y) { y = Neg(x) }", threads=1), normal(64)
    growth = []
    for _ in range(10):
        before = resident_bytes()
        for _ in range(10_000):
            session(convert(x))
        growth.append(resident_bytes() - before)
    return growth


@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor], ids=["numpy", "torch"])
def test_memory_is_flat_over_100_000_calls(convert):
    # In a new process, so that what other tests left running does not count.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        growth = pool.submit(growth_in_tenths, convert).result()
    # ONNX Runtime grows now and then by itself. The smallest leak would add 160 kB to each tenth.
    assert np.median(growth) < 40_000
    assert sum(growth) < 4_000_000


def test_eight_threads_get_their_own_answers():
    weight = normal(16, 16)
    session = Session(parse("(float[n, 16] x) => (float[n, 16] y) { y = MatMul(x, w) }", w=weight))

    def work(seed):
        for i in range(100):
            x = normal(1 + (seed + i) % 9, 16, seed=seed * 100 + i)
            (y,) = session(torch.from_numpy(x) if seed % 2 else x)
            np.testing.assert_allclose(y, x @ weight, atol=1e-4)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_python_runs_during_a_call():
    session = load(
        """(int64 n, float x) => (float y) <bool yes = {1}> { y = Loop(n, yes, x) <body = b
        (int64 i, bool go, float v) => (bool on, float w) { on = Identity(go) w = Sin(v) }> }"""
    )
    worker = threading.Thread(target=session, args=(100_000, 1.0))
    turns = 0
    worker.start()
    while worker.is_alive():
        time.sleep(0.0005)
        turns += 1
    assert turns > 10


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ([normal(2, 3)], {}, "input 'b' is missing. The model takes (a: float32[n, 3], b: float32"),
        ([normal(2, 3)] * 3, {}, "there are 3 arguments, but the model takes (a: float32[n, 3], "),
        ([], {"aa": normal(2, 3)}, "no input 'aa'. Did you mean 'a'"),
        ([normal(2, 3)], {"a": normal(2, 3)}, "input 'a' is given twice"),
        ([np.zeros((2, 3))] * 2, {}, "'a' is float64[2, 3], but the model expects float32[n, 3]"),
        ([torch.zeros(2, 4)] * 2, {}, "'a' is float32[2, 4], but the model expects float32[n, 3]"),
        ([normal(3)] * 2, {}, "'a' is float32[3], but the model expects float32[n, 3]"),
        ([normal(2, 3), normal(4, 3)], {}, "the axis 'n' is 2 in input 'a' but 4 in input 'b'"),
        (["text", "text"], {}, "'a' is string[], but the model expects float32[n, 3]"),
        ([object(), 1], {}, "input 'a' is a object, not an array of float32"),
        ([[[1], [1, 2]], 1], {}, "input 'a' is no array of float32"),
        ([torch.zeros(2, 3, device="meta")] * 2, {}, "'a' is on the device meta"),
    ],
)
def test_a_wrong_input_is_reported_with_what_the_model_expects(args, kwargs, message):
    with pytest.raises(Error) as raised:
        load(SUBTRACT)(*args, **kwargs)
    assert message in str(raised.value)


def test_numbers_that_the_type_cannot_hold_are_refused():
    for number in (1.5, 300, -1):
        with pytest.raises(Error, match="must be uint8, which cannot hold"):
            identity_of("uint8")(number)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"provider": "warp"}, "has no provider 'warp'. It has: .*cpu"),
        ({"provider": ["cpu", "warp"]}, "has no provider 'warp'"),
        ({"provider": []}, "provider must be"),
        ({"provider_options": {"speed": 1}}, "the CPU provider has no option 'speed'"),
        ({"threads": -1}, "threads must be a whole number"),
        ({"custom_libraries": "missing.so"}, "'missing.so' is no file"),
        ({"custom_libraries": [__file__]}, "is no library of custom operators"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(Error, match=message):
        load(SUBTRACT, **options)


def test_bad_files_are_refused(tmp_path):
    (tmp_path / "noise.onnx").write_bytes(b"\xff" * 64)
    for path in (tmp_path, tmp_path / "missing.onnx", tmp_path / "noise.onnx"):
        with pytest.raises(Error, match=path.name):
            Session(path)


def test_options_reach_the_runtime(tmp_path):
    def threads():
        return len(list(Path("/proc/self/task").iterdir()))

    gc.collect()
    before = threads()
    providers = [(name, {}) for name in onnxsmith.available_providers()]
    session = load(SUBTRACT, provider=providers, threads=4, profile=tmp_path / "trace")
    assert threads() - before >= 3
    session(normal(1, 3), normal(1, 3))
    events = json.loads(Path(session.end_profile()).read_text())
    assert "Sub" in {event.get("args", {}).get("op_name") for event in events}


def test_a_type_without_kernels_runs_on_a_copy():
    with pytest.warns(UserWarning, match="equivalent copy"):
        session = load("(bfloat16[n] x) => (bfloat16[n] y) { y = Sin(x) }", 22)
    x = torch.linspace(-2, 2, 9).bfloat16()
    torch.testing.assert_close(session(x)[0], x.sin())


@needs_cuda
def test_cuda_tensors_stay_on_their_device():
    a, b = torch.randn(2, 3, device="cuda"), torch.randn(2, 3, device="cuda")
    session = load(SUBTRACT, provider="cuda", provider_options={"device_id": a.device.index})
    torch.testing.assert_close(session(a, b)[0], a - b)
    np.testing.assert_allclose(session(a.cpu().numpy(), b.cpu().numpy())[0], (a - b).cpu())
    with pytest.raises(Error, match="on a GPU, but the session is not"):
        load(SUBTRACT)(a, b)


def test_tensorrt_plugins_run_on_a_copy():
    model = parse(
        "(float[n, 8] x) => (float[n, 8] y) { y = LayerNorm<epsilon = 1e-3, axis = -1>(x, g, b) }",
        16,
        g=normal(8, seed=1),
        b=normal(8, seed=2),
    )
    gain, bias, x = (torch.from_numpy(normal(8, seed=seed)) for seed in (1, 2, 3))
    with pytest.warns(UserWarning, match="equivalent copy"):
        (y,) = Session(model)(x[None])
    torch.testing.assert_close(y[0], torch.nn.functional.layer_norm(x, [8], gain, bias, 1e-3))
    assert (
        "equivalent copy" in onnxsmith.bench(model, 1, symbolic_dims="n=2", quiet=True).warnings[0]
    )
