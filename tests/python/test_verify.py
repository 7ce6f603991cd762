"""`onnxsmith verify`: it finds planted faults, and claims no more than it has shown."""

import numpy as np
import pytest
from commands import normal, outputs_of, refusal, report, write

VECTOR = "(float[n,8] x) => (float[n,8] y)"


@pytest.fixture
def verify(tmp_path):
    """Compares two bodies under one signature."""

    def compare(signature, first, second, *flags, status=0, opset=18, **weights):
        a = write(tmp_path / "a.onnx", f"{signature} {{ {first} }}", opset, **weights)
        b = write(tmp_path / "b.onnx", f"{signature} {{ {second} }}", opset, **weights)
        return report("verify", a, b, *flags, status=status)

    return compare


def scalars(**values):
    return {name: np.float32(value) for name, value in values.items()}


FAULTS = {
    "negative values": (VECTOR, "y = Relu(x)", "y = Abs(x)", {}),
    "large values": (VECTOR, "y = Min(x, six)", "y = Identity(x)", scalars(six=6)),
    "tiny outputs": (VECTOR, "y = Mul(x, a)", "y = Mul(x, b)", scalars(a=1e-5, b=1.1e-5)),
    "a NaN too many": (VECTOR, "a = Relu(x) y = Sqrt(a)", "y = Sqrt(x)", {}),
    "an error next to a mask": (
        VECTOR,
        "y = Where(keep, x, low)",
        "s = Add(x, small) y = Where(keep, s, low)",
        {"keep": np.arange(8) < 5, **scalars(low=-3e38, small=0.01)},
    ),
    "a size that was frozen": (
        "(float[n,8] x) => (float[a,b] y)",
        "y = Flatten(x)",
        "y = Reshape(x, two)",
        {"two": np.array([2, -1])},
    ),
    "two axes mixed up": (
        "(float[h,w] x) => (int64[1] y)",
        "y = Shape<end=1>(x)",
        "y = Shape<start=1>(x)",
        {},
    ),
    "only at size 1": (
        "(float[n,1,4] x) => (float[] y)",
        "y = Squeeze(x, one)",
        "y = Squeeze(x)",
        {"one": np.array([1])},
    ),
    "late rows of a table": (
        "(int64[n,m] ids) => (float[n,m,4] y)",
        "y = Gather(table, ids)",
        "low = Min(ids, last) y = Gather(table, low)",
        {"table": normal(1000, 4), "last": np.int64(499)},
    ),
    "a mask that is ignored": (
        "(float[n,m] x, int64[n,m] k) => (float[n,m] y)",
        "f = Cast<to=1>(k) i = Sub(one, f) p = Mul(i, low) s = Add(x, p) y = Softmax(s)",
        "y = Softmax(x)",
        scalars(one=1, low=-3e38),
    ),
    "a padding token": (
        "(int64[n,m] ids) => (float[n,m] y)",
        "e = Gather(table, ids) p = Equal(ids, pad) y = Where(p, zero, e)",
        "y = Gather(table, ids)",
        {"table": normal(50000), "pad": np.int64(31999), **scalars(zero=0)},
    ),
    "the other branch": (
        "(float[2] x, bool c) => (float[2] y)",
        "n = Neg(x) y = Where(c, x, n)",
        "y = Identity(x)",
        {},
    ),
    "an overridable initializer that was folded": (
        "(float[8] x, float[8] w) => (float[8] y)",
        "y = Mul(x, w)",
        "y = Mul(x, copy)",
        {"w": normal(8), "copy": normal(8)},
    ),
    "an overflow in float16": (
        "(float16[64] x) => (float16[64] y)",
        "y = Identity(x)",
        "a = Mul(x, big) y = Div(a, big)",
        {"big": np.float16(32768)},
    ),
    "two random nodes merged": (
        VECTOR,
        "a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b)",
        "a = RandomNormalLike(x) y = Sub(a, a)",
        {},
    ),
    "a fault behind noise": (
        VECTOR,
        "r = RandomNormalLike(x) y = Add(x, r)",
        "r = RandomNormalLike(x) y = Sub(x, r)",
        {},
    ),
    "a model that does not load": (VECTOR, "y = Relu(x)", "y = NoSuchOperator(x)", {}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_finds(fault, verify):
    signature, right, wrong, weights = FAULTS[fault]
    assert verify(signature, right, right, **weights)["verified"] is True
    result = verify(signature, right, wrong, status=1, **weights)
    assert result["verified"] is False
    assert result["difference"]


NEEDS_CARE = {
    "indices with an offset": (
        "(int32[n,m] i) => (float[n,m,2] y) { k = Cast<to=7>(i) j = Add(k, two) y = Gather(t, j) }",
        {"t": normal(3, 2), "two": np.int64(2)},
    ),
    "indices into another input": (
        "(float[n,m] x, int64[n,k] i) => (float[n,k] y) { y = GatherElements<axis=1>(x, i) }",
        {},
    ),
    "lengths": (
        "(float[t,n,3] x, int32[n] lengths) => (float[t,1,n,2] y)"
        "{ y = RNN<hidden_size=2>(x, w, r, , lengths) }",
        {"w": normal(1, 2, 3), "r": normal(1, 2, 2)},
    ),
    "a shape": ("(float[2,3,4] x, int64[2] s) => (float[a,b] y) { y = Reshape(x, s) }", {}),
    "a count": ("(float[3] x, int64[1] k) => (float[a] y, int64[a] i) { y, i = TopK(x, k) }", {}),
    "a divisor": ("(int32[99] a, int32[99] b) => (int32[99] y) { y = Div(a, b) }", {}),
    "axes that must be equal": (
        "(float[a,b] x, float[c,d] z, float[e,f] v) => (float[a,f] y)"
        "{ s = Add(x, z) y = MatMul(s, v) }",
        {},
    ),
    "a cache and its mask": (
        "(float[n,new] x, float[n,past] cache, float[n,total] mask) => (float[n,total] y)"
        "{ all = Concat<axis=1>(cache, x) y = Mul(all, mask) }",
        {},
    ),
    "dynamic channels": (
        "(float[n,c,t] x) => (float[n,2,u] y) { y = Conv(x, w) }",
        {"w": normal(2, 80, 25)},
    ),
    "positive floats": (
        "(float[64] x) => (float y) { l = Log(x) y = ReduceSum<keepdims=0>(l) }",
        {},
    ),
    "strings": ("(string[n] s) => (string[m] y) { y = Concat<axis=0>(s, s) }", {}),
    "sequences": (
        "(seq(float[2]) s) => (seq(float[2]) y) { y = SequenceInsert(s, w) }",
        {"w": normal(2)},
    ),
    "bfloat16": ("(bfloat16[2,8] x) => (bfloat16[2,8] y) { e = Exp(x) y = Softmax(e) }", {}),
    "float64 without a kernel": ("(double[8] x) => (double[8] y) { y = Tan(x) }", {}),
    "an unknown rank": ("(float[] x) => (float[] y) { y = Relu(x) }", {}),
    "no inputs": ("() => (float[2] y) { y = Neg(w) }", {"w": normal(2)}),
}


@pytest.mark.parametrize("case", NEEDS_CARE)
def test_generates_valid(case, tmp_path):
    graph, weights = NEEDS_CARE[case]
    model = write(tmp_path / "m.onnx", graph, **weights)
    result = report("verify", model, model)
    assert (result["verified"], result["max_error"], result["warnings"]) == (True, 0, [])


def test_falls_back_to_a_size_that_runs_and_says_so(verify):
    body = "y = Reshape(x, s)"
    result = verify("(float[n,m] x) => (float[16,14] y)", body, body, s=np.array([16, 14]))
    assert result["verified"] is True
    assert "one size only" in result["warnings"][0]


UNVERIFIABLE = {
    "does not load": (VECTOR, "y = NoSuchOperator(x)", {}),
    "fails on generated inputs": (
        "(float[n] x) => (float[1013] y)",
        "y = Reshape(x, s)",
        {"s": np.array([1013])},
    ),
    "only NaN": (VECTOR, "z = Sub(x, x) y = Div(z, z)", {}),
    "always empty": ("(float[n] x) => (int64[1,k] y)", "z = Sub(x, x) y = NonZero(z)", {}),
}


@pytest.mark.parametrize("reason", UNVERIFIABLE)
def test_says_why_it_has_not_verified(reason, verify):
    signature, body, weights = UNVERIFIABLE[reason]
    result = verify(signature, body, body, **weights)
    assert (result["verified"], result["max_error"]) == (None, None)
    assert result["warnings"][-1].startswith("not verified: ")
    assert reason in result["warnings"][-1]
    assert (
        reason in verify(signature, body, body, "--require-verified", status=1, **weights)["error"]
    )


def test_given_inputs_or_sizes_make_it_run(verify, tmp_path):
    signature, body, weights = UNVERIFIABLE["fails on generated inputs"]
    np.savez(tmp_path / "in.npz", x=normal(1013))
    for flags in (["--inputs", tmp_path / "in.npz"], ["--symbolic-dims", "n=1013"]):
        assert verify(signature, body, body, *flags, **weights)["verified"] is True


def test_outputs_near_zero_are_neither_verified_nor_different(verify):
    result = verify(VECTOR, "y = Mul(x, a)", "y = Mul(x, b)", **scalars(a=1e-9, b=2e-9))
    assert result["verified"] is None
    assert "too near zero" in result["warnings"][0]


def test_an_unstable_model_is_neither_verified_nor_different(verify):
    first = "p = Mul(x, a) q = Mul(p, b) y = Sin(q)"
    second = "p = Mul(x, b) q = Mul(p, a) y = Sin(q)"
    signature = "(float[64] x) => (float[64] y)"
    weights = scalars(a=1234.567, b=765.4321)
    result = verify(signature, first, second, **weights)
    assert result["verified"] is None
    assert "only its rounding changes" in result["warnings"][0]
    verify(signature, first, second, "--rtol", "1e-4", status=1, **weights)


def test_random_nodes_are_mentioned(verify):
    body = "r = RandomUniformLike(x) y = Add(x, r)"
    assert "1 random node" in verify(VECTOR, body, body)["warnings"][0]


def test_tolerances(verify):
    models = (VECTOR, "y = Identity(x)", "y = Mul(x, k)")
    weights = scalars(k=1.001)
    assert verify(*models, status=1, **weights)["max_error"] == pytest.approx(1e-3, rel=0.01)
    verify(*models, "--rtol", "2e-3", **weights)
    verify(*models, "--rtol", "5e-4", status=1, **weights)
    verify(*models, "--atol", "0.1", **weights)


def test_names_the_first_tensor_that_differs(verify):
    result = verify(
        VECTOR,
        "a = Neg(x) b = Tanh(a) c = Exp(b) y = Neg(c)",
        "a = Neg(x) b = Sigmoid(a) c = Exp(b) y = Neg(c)",
        status=1,
    )
    assert result["first_tensor"] == "b"
    assert result["first_node"].startswith("Sigmoid")


def test_the_seed_decides_the_inputs(verify):
    def error(seed):
        return verify(VECTOR, "y = Sin(x)", "y = Tanh(x)", "--seed", seed, status=1)["difference"]

    assert error(1) == error(1) != error(2)


PAIRED = {
    "paired by name": "(float[n] x) => (float[n] z, float[n] y) { y = Neg(x) z = Abs(x) }",
    "outputs were paired": "(float[n] x) => (float[n] a, float[n] b) { a = Neg(x) b = Abs(x) }",
    "inputs were paired": "(float[n] v) => (float[n] y, float[n] z) { y = Neg(v) z = Abs(v) }",
    "both ran at n=5": "(float[5] x) => (float[5] y, float[5] z) { y = Neg(x) z = Abs(x) }",
}


@pytest.mark.parametrize("warning", PAIRED)
def test_pairs_other_interfaces(warning, tmp_path):
    a = write(
        tmp_path / "a.onnx", "(float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Abs(x) }"
    )
    result = report("verify", a, write(tmp_path / "b.onnx", PAIRED[warning]))
    assert result["verified"] is True
    assert warning in result["warnings"][0]


def test_a_float16_copy_is_held_to_its_own_precision(tmp_path):
    a = write(tmp_path / "a.onnx", "(float[64] x) => (float[64] y) { y = Tanh(x) }")
    b = write(tmp_path / "b.onnx", "(float16[64] x) => (float16[64] y) { y = Tanh(x) }")
    assert 1e-4 < report("verify", a, b)["max_error"] < 2e-3


def test_interfaces_that_do_not_pair(tmp_path):
    a = write(tmp_path / "a.onnx", "(float[2] x) => (float[2] y) { y = Neg(x) }")
    b = tmp_path / "b.onnx"
    write(b, "(float[3] x) => (float[3] y) { y = Neg(x) }")
    assert "no input fits both" in refusal("verify", a, b)
    write(b, "(float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }")
    assert "only the second 'w'" in refusal("verify", a, b)
    write(b, "(float[2] x) => (float[2] y, float[2] z) { y = Neg(x) z = Abs(x) }")
    assert "'y', 'z'" in report("verify", a, b, status=1)["difference"]


def test_expected_outputs(tmp_path):
    model = write(
        tmp_path / "m.onnx",
        "(float[n] x) => (float[n] y, float[n] z) { inner = Neg(x) y = Exp(inner) z = Abs(x) }",
    )
    x = normal(5)
    y, z = outputs_of(model, x=x)
    np.savez(tmp_path / "in.npz", x=x)
    flags = ("verify", model, "--inputs", tmp_path / "in.npz", "--expected", tmp_path / "out.npz")

    def compare(*unnamed, status=0, **named):
        np.savez(tmp_path / "out.npz", *unnamed, **named)
        return report(*flags, status=status)

    assert compare(z=z, y=y)["verified"] is True
    assert compare(y, z)["verified"] is True
    assert compare(y=y.astype(np.float16), z=z.astype(np.float64))["verified"] is True
    assert "'z' was not compared" in compare(y=y, inner=-x)["warnings"][0]
    assert "'z'" in compare(y=y, z=z + 0.01, status=1)["difference"]
    assert "float32[1, 5]" in compare(y=y[None], z=z, status=1)["difference"]
    assert "Did you mean" in compare(yy=y, status=2)["error"]
    assert "no array" in compare(status=2)["error"]


def test_expected_outputs_of_random_nodes_are_not_held_against_it(tmp_path):
    model = write(
        tmp_path / "m.onnx",
        "(float[5] x) => (float[5] y, float[5] z) { y = RandomNormalLike(x) z = Abs(x) }",
    )
    x = normal(5)
    np.savez(tmp_path / "in.npz", x=x)
    flags = ("verify", model, "--inputs", tmp_path / "in.npz", "--expected", tmp_path / "out.npz")
    np.savez(tmp_path / "out.npz", y=x, z=abs(x))
    result = report(*flags)
    assert result["verified"] is None
    assert "'y' depends on random numbers" in result["warnings"][0]
    assert "1 of the 2 outputs match" in result["warnings"][0]
    np.savez(tmp_path / "out.npz", y=x, z=x)
    report(*flags, status=1)


def test_providers(tmp_path):
    model = write(tmp_path / "m.onnx", VECTOR + "{ y = Relu(x) }")
    assert "nothing to compare with" in refusal("verify", model)
    assert "nothing to compare with" in refusal(
        "verify", model, "--provider", "CPUExecutionProvider"
    )
    assert "cpu" in refusal("verify", model, "--provider", "abacus")
