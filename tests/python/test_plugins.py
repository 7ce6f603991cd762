"""TensorRT 8.5's plugins: their layouts against NumPy, and where they are put."""

from collections import Counter

import numpy as np
import onnx
import pytest
import torch
import zoo
from commands import normal, operators, parse
from fitting import attributes, feeds_for, fit, graph, table
from reference import load

import onnxsmith

TARGET = "tensorrt-8.5"


def group_norm(x, scale, bias, epsilon=None, bSwish=0):
    """The kernel adds no epsilon."""
    groups = x.reshape(len(x), 32, -1)
    y = (groups - groups.mean(-1, keepdims=True)) / groups.std(-1, keepdims=True)
    y = y.reshape(x.shape) * scale[:, None, None] + bias[:, None, None]
    return y / (1 + np.exp(-y)) if bSwish else y


def layer_norm(x, scale, bias, epsilon, axis):
    assert (x.ndim, axis) == (3, -1)
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(
        x.var(-1, keepdims=True) + epsilon
    ) * scale + bias


def attend(q, k, v):
    """Each is [batch, length, heads, size]."""
    weights = np.exp(np.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(q.shape[-1]))
    return np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v)


PLUGINS = {
    "GroupNorm": group_norm,
    "LayerNorm": layer_norm,
    "fMHA_V2": lambda qkv: attend(*np.moveaxis(qkv, 3, 0)),
    "fMHCA": lambda q, kv: attend(q, *np.moveaxis(kv, 3, 0)),
}


def run_with_numpy_plugins(model, feeds):
    """Node by node: plugins by the functions above, and the rest by ONNX Runtime."""
    values = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer} | feeds
    for node in model.graph.node:
        if node.op_type in PLUGINS:
            inputs = [values[name] for name in node.input]
            result = PLUGINS[node.op_type](
                *(x.astype(np.float64) for x in inputs), **attributes(node)
            )
            values[node.output[0]] = result.astype(inputs[0].dtype)
            continue
        given = [onnx.numpy_helper.from_array(values[name], name) for name in {*node.input} - {""}]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
        body = onnx.helper.make_graph([node], "step", [], outputs, given)
        step = onnx.helper.make_model(body, opset_imports=model.opset_import, ir_version=8)
        values |= zip(node.output, load(step).run(None, {}), strict=True)
    return values[model.graph.output[0].name]


def assert_near(actual, expected, share=5e-3):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max())


def plugins(model):
    return Counter(op for op in operators(model) if op in PLUGINS)


@pytest.mark.parametrize(
    ("inputs", "call"),
    [
        ("float16[n,128,3,2] x", "GroupNorm<epsilon=0.5,bSwish=0>(x,s,b)"),
        ("float16[n,128,3,2] x", "GroupNorm<epsilon=1e-5,bSwish=1>(x,s,b)"),
        ("float[n,5,128] x", "LayerNorm<epsilon=0.25,axis=-1>(x,s,b)"),
        ("float16[n,5,2,3,16] x", "fMHA_V2(x)"),
        ("float16[n,5,3,8] x, float16[n,7,3,2,8] kv", "fMHCA(x,kv)"),
    ],
)
def test_our_runner_computes_what_numpy_does(inputs, call, tmp_path):
    kind, rank = inputs.split("[")[0], 3 if "LayerNorm" in call else 4
    weights = {"s": normal(128, seed=1), "b": normal(128, seed=2)} if "Norm" in call else {}
    model = parse(
        f"({inputs}) => ({kind}[{','.join('?' * rank)}] y) {{ y = {call} }}", 17, **weights
    )
    onnx.save(model, tmp_path / "m.onnx")
    feeds = feeds_for(model)
    expected = run_with_numpy_plugins(model, feeds)
    (actual,) = onnxsmith.Session(tmp_path / "m.onnx")(*feeds.values())
    assert actual.dtype == expected.dtype
    assert_near(actual, expected, 1e-3)


def written_norm(x, axes, epsilon):
    return f"""m = ReduceMean<axes={axes}>({x}) d = Sub({x},m) p = Pow(d,#2.0)
        v = ReduceMean<axes={axes}>(p) e = Add(v,#{epsilon}) r = Sqrt(e) s = Div(d,r)"""


def grouped(
    channels=128, groups=32, batch="n", epsilon=1e-5, tail="y = Identity(b)", written=False
):
    norm = f"s = InstanceNormalization<epsilon={epsilon}>(g,w[{groups}],w[{groups}])"
    return graph(
        f"float[{batch},{channels},3,4] x",
        f"""g = Reshape(x,[0,{groups},-1]) {written_norm("g", [-1], epsilon) if written else norm}
            z = Shape(x) i = Reshape(s,z) a = Mul(w[{channels},1,1],i)
            b = Add(a,w[1,{channels},1,1]) {tail}""",
        13,
    )


def attention(size=16, keys=None, scale=0.25, step="p = Softmax<axis=-1>(t)", bias=False):
    """Of two heads. It is cross-attention if it has a number of keys."""
    width = 2 * size

    def heads(name, source, order):
        return f"""{name}0 = MatMul({source},w[6,{width}])
            {name}1 = {f"Add({name}0,w[{width}])" if bias else f"Identity({name}0)"}
            {name}2 = Reshape({name}1,[0,0,2,{size}]) {name} = Transpose<perm={order}>({name}2)"""

    context = "context" if keys else "e"
    return graph(
        "float[n,5,6] x" + (f", float[n,{keys},6] z" if keys else ""),
        f"""e = Softsign(x) {"context = Softsign(z)" if keys else ""}
            {heads("q", "e", [0, 2, 1, 3])} {heads("k", context, [0, 2, 3, 1])}
            {heads("v", context, [0, 2, 1, 3])}
            s = MatMul(q,k) t = Mul(s,#{scale}) {step} o = MatMul(p,v)
            u = Transpose<perm=[0,2,1,3]>(o) y = Reshape(u,[0,0,{width}])""",
        17,
    )


SWISH = "t = Sigmoid(b) y = Mul(t,b)"
FUSED = {
    "group norm": (grouped, "GroupNorm"),
    "with swish": (lambda: grouped(tail=SWISH), "GroupNorm"),
    "written out": (lambda: grouped(tail=SWISH, written=True), "GroupNorm"),
    "a gate of something else": (lambda: grouped(tail="t = Sigmoid(b) y = Mul(t,x)"), "GroupNorm"),
    "a gain for each column": (lambda: grouped(tail="y = Mul(b,w[4])"), "GroupNorm"),
    "layer norm": (
        lambda: graph("float[n,2,3,8] x", "y = LayerNormalization<epsilon=0.3>(x,w[8])", 17),
        "LayerNorm",
    ),
    "written layer norm": (
        lambda: graph("float[n,8] x", f"{written_norm('x', [1], 0.3)} y = Mul(s,w[8])", 13),
        "LayerNorm",
    ),
    "self-attention": (attention, "fMHA_V2"),
    "an odd scale and biases": (lambda: attention(scale=0.1, bias=True), "fMHA_V2"),
    "cross-attention": (lambda: attention(size=24, keys=7, scale=0.1, bias=True), "fMHCA"),
    "as many keys as queries": (lambda: attention(keys=5), "fMHCA"),
}
LEFT = {
    "16 groups": lambda: grouped(groups=16),
    "16 groups written out": lambda: grouped(groups=16, written=True),
    "64 channels": lambda: grouped(channels=64),
    "a batch of 33": lambda: grouped(batch=33),
    "a large epsilon": lambda: grouped(epsilon=0.1),
    "two axes": lambda: graph("float[n,3,8] x", "y = LayerNormalization<axis=1>(x,w[3,8])", 17),
    "heads of 24": lambda: attention(size=24),
    "129 keys": lambda: attention(keys=129),
    "another axis": lambda: attention(step="p = Softmax<axis=2>(t)"),
    "a mask": lambda: attention(step="a = Add(t,w[5,5]) p = Softmax<axis=-1>(a)"),
}


def assert_computes(fitted, source):
    feeds = feeds_for(source)
    assert_near(run_with_numpy_plugins(fitted, feeds), load(source).run(None, feeds)[0])


@pytest.mark.parametrize("name", FUSED)
def test_a_plugin_takes_the_place(name, tmp_path):
    make, plugin = FUSED[name]
    _, fitted = fit(source := make(), TARGET, tmp_path)
    assert plugins(fitted) == {plugin: 1}
    assert not {"Softmax", "Sqrt", "InstanceNormalization"} & set(operators(fitted))
    assert ("Sigmoid" in operators(fitted)) == ("gate" in name)
    assert ("Cast" in operators(fitted)) == (plugin != "LayerNorm")
    assert_computes(fitted, source)


@pytest.mark.parametrize("name", LEFT)
def test_what_breaks_a_limit_is_left(name, tmp_path):
    _, fitted = fit(source := LEFT[name](), TARGET, tmp_path)
    assert not plugins(fitted)
    assert_computes(fitted, source)


def test_weights_are_packed_by_head_and_then_by_part(tmp_path):
    _, fitted = fit(source := attention(), TARGET, tmp_path)
    q, k, v = (onnx.numpy_helper.to_array(t) for t in source.graph.initializer if len(t.dims) == 2)
    (packed,) = (
        onnx.numpy_helper.to_array(t) for t in fitted.graph.initializer if len(t.dims) == 2
    )
    for head, part, lane in np.ndindex(2, 3, 16):
        column = (q, k, v)[part][:, head * 16 + lane]
        np.testing.assert_array_equal(packed[:, (head * 3 + part) * 16 + lane], column)


def test_assumed_limits_are_warned_of(tmp_path):
    def warnings(source, target=TARGET):
        return "\n".join(fit(source, target, tmp_path)[0].warnings)

    assert "batch of at most 32" in warnings(grouped())
    assert "batch" not in warnings(grouped(batch=32))
    assert "ignores epsilon" in warnings(grouped(batch=32))
    assert "key length of at most 128" in warnings(attention(keys="h"))
    assert warnings(attention(keys=128)) == ""
    assert "not on sm 75" in warnings(wide := attention(size=160, keys=7, scale=0.05))
    assert warnings(wide, table(tmp_path, extends=TARGET, sm=86)) == ""
    assert not plugins(fit(wide, table(tmp_path, extends=TARGET, sm=75), tmp_path)[1])


def test_a_plugin_is_taken_back_where_epsilon_matters(tmp_path):
    source = grouped(batch=2, epsilon=1e-3)
    faint = {"x": normal(2, 128, 3, 4) * 1e-2}
    result = onnxsmith.optimize(source, tmp_path / "m.onnx", target=TARGET, inputs=faint)
    assert result.verified
    assert not plugins(onnx.load(tmp_path / "m.onnx"))


def test_shapes_are_inferred_through_plugins():
    model = parse("(float16[n,5,2,3,24] x) => (int64[4] y) { a = fMHA_V2(x) y = Shape(a) }", 17)
    (misfit,) = onnxsmith.inspect(model, target=TARGET).misfits
    assert "heads of size" in misfit.reason
    result = onnxsmith.optimize(model, shape={"x": (4, 5, 2, 3, 24)}, verify=False)
    assert onnx.numpy_helper.to_array(result.model.graph.initializer[0]).tolist() == [4, 5, 2, 24]


@pytest.mark.parametrize("dynamo", [True, pytest.param(False, marks=pytest.mark.sweep)])
def test_the_unet(dynamo, onnx_path):
    case = zoo.build("unet")
    latent, context = case.inputs
    result = onnxsmith.export(
        case.module,
        (latent[:, :, :8, :8].clone(), context),
        onnx_path,
        input_names=case.input_names,
        dynamic_axes=case.dynamic_axes,
        target=TARGET,
        dynamo=dynamo,
    )
    assert result.verified
    model = onnx.load(onnx_path)
    assert plugins(model) == {"GroupNorm": 6, "LayerNorm": 6, "fMHA_V2": 3, "fMHCA": 3}
    norms = [node for node in model.graph.node if node.op_type == "GroupNorm"]
    assert [attributes(node)["bSwish"] for node in norms] == [1, 0] * 3

    latent, context = case.other_inputs
    feeds = {"latent": latent[:, :, :8, :8].contiguous().numpy(), "context": context.numpy()}
    with torch.no_grad():
        expected = case.module(*map(torch.from_numpy, feeds.values())).numpy()
    assert_near(run_with_numpy_plugins(model, feeds), expected)
