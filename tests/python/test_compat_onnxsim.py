import copy
import inspect
import subprocess
import sys

import numpy as np
import onnx
import onnxsim
import pytest
import reference
from commands import normal, operator_counts, parse, shape_of

import onnxsmith
from onnxsmith.compat import onnxsim as ours
from onnxsmith.compat.onnxsim._passes import PASSES

NETWORK = """(float[n, 3, 4, 4] x, float[n, 1] side) => (float[n, 8] y, float[n, 1] extra) {
    w = Mul(half, raw) c = Conv(x, w) b = BatchNormalization(c, scale, shift, mean, variance)
    i = Identity(b) r = Relu(i) y = Flatten(r) extra = Neg(side) }"""
FEEDS = {"x": normal(2, 3, 4, 4), "side": normal(2, 1)}


def network(listed=()):
    channels = {name: normal(2, seed=i) for i, name in enumerate(("scale", "shift", "mean"))}
    model = parse(
        NETWORK,
        half=np.float32(0.3),
        raw=normal(2, 3, 3, 3),
        variance=np.float32([1, 3]),
        **channels,
    )
    model.graph.input.extend(onnx.helper.make_tensor_value_info(name, 1, [2]) for name in listed)
    return model


def ends(model):
    return [(value.name, shape_of(value)) for value in (*model.graph.input, *model.graph.output)]


def assert_same_results(first, second, feeds):
    for a, b in zip(*(reference.load(m).run(None, feeds) for m in (first, second)), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5)


def both(model, *arguments, **options):
    """onnxsim's result and ours. Each gets its own copies, as onnxsim changes them."""
    theirs = onnxsim.simplify(copy.deepcopy(model), *arguments, **copy.deepcopy(options))
    before = copy.deepcopy((model, options))
    mine = ours.simplify(model, *arguments, **options)
    assert model == before[0]
    assert repr(options) == repr(before[1])
    assert type(mine) is type(theirs)
    assert mine[1] is theirs[1] is True
    onnx.checker.check_model(mine[0], full_check=True)
    return theirs[0], mine[0]


def test_the_positional_parameters_are_onnxsims():
    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

    assert positional(ours.simplify) == positional(onnxsim.simplify)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"check_n": 2},
        {"check_n": 1, "input_data": FEEDS},
        {
            "check_n": 1,
            "input_fill": "arange",
            "test_input_shapes": {"x": [3, 3, 4, 4], "side": [3, 1]},
        },
        {"perform_optimization": False},
        {"skip_fuse_bn": True},
        {"skipped_optimizers": ["eliminate_identity", "fuse_bn_into_conv"]},
        {"skip_constant_folding": True, "skip_fuse_bn": True},
        {"skip_shape_inference": True},
        {"overwrite_input_shapes": {"x": [2, 3, 4, 4], "side": [2, 1]}},
        {"unused_output": ["extra"]},
        {"initializers_as_constants": False},
        {"target_opset_version": 19, "include_subgraph": True},
    ],
    ids=str,
)
def test_gives_what_onnxsim_gives(options):
    theirs, mine = both(network(), **options)
    assert ends(mine) == ends(theirs)
    assert operator_counts(mine) == operator_counts(theirs)
    assert bool(mine.graph.value_info) == bool(theirs.graph.value_info)
    assert mine.opset_import[0].version == theirs.opset_import[0].version
    assert_same_results(mine, theirs, FEEDS)


@pytest.mark.parametrize("mutable", [False, True])
def test_initializers_that_are_inputs(mutable):
    theirs, mine = both(network(listed=["shift"]), mutable_initializer=mutable)
    assert ends(mine) == ends(theirs)
    assert_same_results(
        mine, network(listed=["shift"]), FEEDS | ({"shift": normal(2)} if mutable else {})
    )


@pytest.mark.parametrize(("threshold", "folds"), [("1.5GB", True), ("1KB", False), ("80KB", True)])
def test_the_threshold_decides_what_is_folded(threshold, folds):
    graph = "(float[2, 10000] x) => (float[2, 10000] y) { t = Tile(w, counts) y = Pow(t, x) }"
    model = parse(graph, w=np.float32([[1, 2], [3, 4]]), counts=[1, 5000])
    for result in both(model, tensor_size_threshold=threshold):
        assert ("Tile" not in operator_counts(result)) == folds


def test_sizes_as_people_write_them():
    model = parse(
        "(float[400] x) => (float[400] y) { t = Tile(w, k) y = Pow(t, x) }",
        w=np.float32([1, 2]),
        k=[200],
    )
    for size, folds in [
        ("1M", True),
        ("1 k", False),
        ("2KiB", True),
        (1599, False),
        ("1600B", True),
    ]:
        assert (
            "Tile" not in operator_counts(ours.simplify(model, tensor_size_threshold=size)[0])
        ) == folds
    for size in ("2GB", "large"):
        with pytest.raises(ValueError, match=size):
            ours.simplify(model, tensor_size_threshold=size)


@pytest.mark.parametrize("inline", [False, True])
def test_functions(inline):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[2] x) => (float[2] y) { y = local.f(x) }
        <domain: "local", opset_import: ["" : 18]> f (a) => (b) { b = Exp(a) }""")
    theirs, mine = both(model, inline_functions=inline)
    assert operator_counts(mine) == operator_counts(theirs) == {"Exp" if inline else "f": 1}


@pytest.mark.parametrize("listed", ["", ", int64[2] s"])
def test_the_only_input_needs_no_name_and_a_baked_size_follows(listed):
    graph = f"(float[1, 2, 3] x{listed}) => (float[1, 6] y) {{ y = Reshape(x, s) }}"
    model = parse(graph, s=[1, 6])
    result, passed = ours.simplify(model, 1, overwrite_input_shapes={None: [4, 2, 3]})
    assert (passed, ends(result)) == (True, [("x", [4, 2, 3]), ("y", [4, 6])])


@pytest.mark.parametrize(
    "options",
    [
        {"unused_output": ["extr"]},
        {"overwrite_input_shapes": {"sid": [1, 1]}},
        {"test_input_shapes": {None: [1, 1]}},
    ],
)
def test_unknown_names_are_runtime_errors(options):
    with pytest.raises(RuntimeError):
        onnxsim.simplify(network(), 1, **copy.deepcopy(options))
    with pytest.raises(RuntimeError, match=r"Did you mean|say which"):
        ours.simplify(network(), 1, **options)


def test_deprecated_arguments_warn():
    with pytest.warns(UserWarning, match="dynamic_input_shape"):
        ours.simplify(network(), dynamic_input_shape=True)
    with pytest.warns(UserWarning, match="deprecated"):
        result, _ = ours.simplify(network(), 1, input_shapes={"x": [2, 3, 4, 4]})
    assert ends(result)[0] == ("x", [2, 3, 4, 4])
    with pytest.warns(UserWarning, match="Did you mean 'fuse_bn_into_conv'"):
        ours.simplify(network(), skipped_optimizers=["fuse_bn_to_conv"])


def test_a_failed_check_is_a_result():
    exact = {"check_rtol": 0, "check_atol": 0}
    assert onnxsim.simplify(network(), 3, **exact)[1] is False
    with pytest.warns(UserWarning, match="'y' differs by up to"):
        assert ours.simplify(network(), 3, **exact)[1] is False


@pytest.mark.parametrize(
    "graph",
    [
        "(float[4] x) => (float[4] y) { e = Exp(x) n = Neg(e) y = Sqrt(n) }",
        "(float[4] x) => (float[4] y) { r = RandomNormalLike(x) y = Add(x, r) }",
        "(float[4] x, int64[4] k) => (int64[4] y) { y = Div(k, k) }",
    ],
    ids=["nan", "random", "zero is invalid"],
)
@pytest.mark.filterwarnings("ignore:1 random node")
def test_the_check_accepts_what_is_equal(graph):
    assert ours.simplify(parse(graph), 2)[1] is True


def test_the_check_loads_the_custom_library():
    with pytest.warns(UserWarning, match="the check failed: .*missing.so"):
        assert ours.simplify(network(), 1, custom_lib="missing.so")[1] is False


def test_the_check_varies_integers():
    # The two shifts merge into one, which rounds differently unless the input is 0.
    graph = "(int64[64] k) => (float[64] y) { x = Cast<to=1>(k) a = Add(x, c) y = Add(a, c) }"
    model = parse(graph, c=np.float32(4e-8))
    exact = {"check_rtol": 0, "check_atol": 0}
    assert ours.simplify(model, 1, input_fill="zeros", **exact)[1] is True
    with pytest.warns(UserWarning, match="the check failed"):
        assert ours.simplify(model, 1, **exact)[1] is False


def test_every_pass_of_onnxsim_names_rules_that_exist():
    onnxsim.simplify(network())  # It registers some passes only then.
    assert set(onnxsim.onnxsim_cpp2py_export._list_optimizers()) == set(PASSES)
    assert set().union(*PASSES.values()) <= {rule.name for rule in onnxsmith.list_rules()}


def status_of(main, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["onnxsim", *map(str, arguments)])
    try:
        main()
    except SystemExit as stop:
        return stop.code or 0
    return 0


@pytest.mark.parametrize(
    "flags",
    [
        "2 --test-input-shape x:2,3,4,4 side:2,1",
        "1 --input-data-path x:x.npy side:side.npy",
        "--overwrite-input-shape x:2,3,4,4 side:2,1",
        "--input-shape x:2,3,4,4 side:2,1 --dynamic-input-shape --enable-fuse-bn",
        "--skip-optimization",
        "--skip-optimization eliminate_identity --skip-fuse-bn",
        "--skip-optimizer fuse_bn_into_conv --include-subgraph",
        "--unused-output extra --no-large-tensor",
        "--enable-onnxruntime-optimization",
        "--initializers-as-non-constants --mutable-initializer --target-opset 19",
        "3 --check-rtol 0 --check-atol 0",
    ],
)
def test_the_command_does_what_onnxsims_does(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("faulthandler.enable", lambda: None)
    onnx.save(network(), "in é.onnx")
    for name, array in FEEDS.items():
        np.save(name, array)
    statuses = [
        status_of(module.main, monkeypatch, "in é.onnx", f"{index}.onnx", *flags.split())
        for index, module in enumerate((onnxsim, ours))
    ]
    assert statuses[1] == statuses[0] == ("--check-rtol" in flags)
    theirs, mine = onnx.load("0.onnx"), onnx.load("1.onnx")
    assert (ends(mine), operator_counts(mine)) == (ends(theirs), operator_counts(theirs))
    assert_same_results(mine, theirs, FEEDS)


def test_the_command_takes_what_people_type(tmp_path, monkeypatch, capsys):
    model = parse("(float[n, 3] x) => (float[n, 3] y) { y = Relu(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = "net/input:0"
    paths = tmp_path / "a.onnx", tmp_path / "b.onnx"
    onnx.save(model, paths[0])
    for words in (["net/input:0:2x3"], ["2,3"], ["net/input:0:", "2,", "3"]):
        assert status_of(ours.main, monkeypatch, *paths, "--overwrite-input-shape", *words) == 0
        assert ends(onnx.load(paths[1]))[1] == ("y", [2, 3])
    assert status_of(ours.main, monkeypatch, *paths, "--unused-output", "yy") == 2
    assert "Did you mean 'y'" in capsys.readouterr().err
    assert status_of(ours.main, monkeypatch, "--list-default-optimizers") == 0
    assert "fuse_bn_into_conv" in capsys.readouterr().out.split()
    assert status_of(ours.main, monkeypatch, "-v") == 0
    assert onnxsmith.__version__ in capsys.readouterr().out


def test_old_data_is_replaced_beside_the_output(tmp_path):
    model = parse("(float[2, 64] x) => (float[2, 64] y) { y = MatMul(x, w) }", w=normal(64, 64))
    onnx.save(model, tmp_path / "in.onnx")
    (tmp_path / "out").mkdir()
    for stale in ("m.onnx.data", "out/m.onnx.data"):
        (tmp_path / stale).write_bytes(b"old" * 20_000)
    command = [sys.executable, "-m", "onnxsmith.compat.onnxsim", "in.onnx", "out/m.onnx", "1"]
    subprocess.run([*command, "--save-as-external-data"], cwd=tmp_path, check=True)
    assert (tmp_path / "m.onnx.data").stat().st_size == 60_000
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["m.onnx", "m.onnx.data"]
    assert (tmp_path / "out/m.onnx.data").stat().st_size == 64 * 64 * 4
    assert_same_results(onnx.load(tmp_path / "out/m.onnx"), model, {"x": normal(2, 64)})
