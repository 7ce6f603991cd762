"""Files for the targets `opencv` and `openvino`, in those runtimes."""

import pytest
import torch
import zoo
from consumers import CONSUMERS
from fitting import assert_same, feeds_for, fit, graph
from matching import assert_close

import onnxsmith

QUICK = ["resnet18", "mobilenetv3", "efficientnet_b0", "swin_tiny"]
SLOW = ["convnext_tiny", "vit_small", "dinov2", "detr", "unet"]


def assert_matches_pytorch(case, path):
    shapes = tuple(
        dict.fromkeys(case.dynamic_axes.get(name, {}), torch.export.Dim.DYNAMIC)
        for name in case.input_names
    )
    program = torch.export.export(case.module, case.inputs, dynamic_shapes=shapes)
    with torch.no_grad():
        runs = [(inputs, case.module(*inputs)) for inputs in (case.inputs, case.other_inputs)]
    for target, load in CONSUMERS.items():
        onnxsmith.export(
            program, None, path, input_names=case.input_names, target=target, verify=False
        )
        run = load(path)
        for inputs, expected in runs:
            feeds = {name: x.numpy() for name, x in zip(case.input_names, inputs, strict=True)}
            assert_close([torch.from_numpy(output) for output in run(feeds)], expected)


@pytest.mark.parametrize("name", QUICK + [pytest.param(n, marks=pytest.mark.sweep) for n in SLOW])
def test_image_models(name, onnx_path):
    assert_matches_pytorch(zoo.build(name), onnx_path)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "name",
    [
        "convnextv2_atto",
        "edgenext_xx_small",
        "efficientvit_b0",
        "focalnet_tiny_srf",
        "ghostnet_050",
        "inception_next_atto",
        "mobilevit_xxs",
        "poolformer_s12",
        "resnest14d",
        "xcit_nano_12_p16_224",
    ],
)
def test_image_models_of_other_families(name, onnx_path):
    import families

    assert_matches_pytorch(families.build(f"timm.{name}"), onnx_path)


IMAGE = "float[n,4,7,10] x"
HARD_SIGMOID = "HardSigmoid<alpha=0.16666667,beta=0.5>"
LOOP = """y = Loop(#2,,x) <body = b (int64 i, bool go, float[n,4,7,10] v)
    => (bool on, float[n,4,7,10] u) { on = Identity(go) u = Sin(v) }>"""
ANTIALIASED = 'Resize<mode="cubic",antialias=1,exclude_outside=1,cubic_coeff_a=-0.5>'
CEILING = "kernel_shape=[3,3],strides=[2,2],pads=[1,1,1,1],ceil_mode=1"

# As they stand, each of these fails to load, crashes the runtime or gives wrong results.
BOTH = {
    "antialias": (IMAGE, f"y = {ANTIALIASED}(x,,[1,1,0.5,0.5])"),
    "antialias at any size": ("float[n,4,h,10] x", f"y = {ANTIALIASED}(x,,[1,1,0.5,0.5])"),
    "small norm": (IMAGE, "a = Mul(x,#1e-4) y = LpNormalization<axis=1>(a)"),
    "few indices": ("float[3,4] x, int64[2,2] i", "y = GatherElements<axis=1>(x,i)"),
    "broadcast gain": (IMAGE, "y = LayerNormalization<axis=2>(x,w[10],w[10])"),
    "wrap and crop": (IMAGE, 'y = Pad<mode="wrap">(x,[0,0,-1,2,0,0,2,-1])', 19),
}
TRAPS = {
    "opencv": BOTH | {
        "gate": (IMAGE, f"p = GlobalAveragePool(x) g = {HARD_SIGMOID}(p) y = Mul(x,g)"),
        "gated gelu": (IMAGE, """d = Div(x,#1.4142135) e = Erf(d) a = Add(e,#1.0) m = Mul(x,a)
                                 r = Relu(x) y = Mul(m,r)"""),
        "near softplus": (IMAGE, "e = Exp(x) a = Add(e,#0.5) y = Log(a)"),
        "near softmax": (IMAGE, "e = Exp(x) s = ReduceSum(e,[1,3]) y = Div(e,s)"),
        "large softplus": (IMAGE, "a = Mul(x,#80.0) y = Softplus(a)"),
        "embedding": (IMAGE, "c = Conv(x,w[4,4,1,1]) p = GlobalAveragePool(x) y = Add(c,p)"),
        "slopes by column": (IMAGE, "c = Conv(x,w[4,4,1,1]) y = PRelu(c,w[10])"),
        "resize of a signal": ("float[n,4,7] x", 'y = Resize<mode="linear">(x,,[1,1,2.0])'),
        "resize of a volume": ("float[n,2,3,4,5] x", "y = Resize(x,,[1,1,2,2,2.0])"),
        "resize of some axes": (IMAGE, 'y = Resize<mode="linear",axes=[2,3]>(x,,,[9,13])'),
        "negative indices": (IMAGE, "y = GatherND(x,[0,-1])"),
        "three factors": ("float[2,3] x", 'y = Einsum<equation="ij,jk,jl->il">(x,w[3,4],w[3,2])'),
        "integer relu": ("int32[2,9] x", "y = Relu(x)"),
        "fold": ("float[n,8,12] x", "y = Col2Im(x,[4,5],[2,2])"),
        "deformed": ("float[1,2,4,4] x, float[1,8,3,3] o", "y = DeformConv(x,w[3,2,2,2],o)", 19),
        "attention": ("float[n,2,5,8] x", "y = Attention<is_causal=1>(x,x,x)", 23),
        "resize by default": (IMAGE, "y = Resize(x,,[1,1,2,2.0])"),
    },
    "openvino": BOTH | {
        "mean over the edge": (IMAGE, f"y = AveragePool<{CEILING},count_include_pad=1>(x)"),
        "window in the padding": (IMAGE, """y = MaxPool<kernel_shape=[2,2],strides=[2,2],
                                                        pads=[1,1,1,1],ceil_mode=1>(x)""", 22),
        "volume": ("float[1,2,3,4,5] x, float[1,2,2,2,3] g", "y = GridSample(x,g)", 20),
        "fourier": ("float[2,8,2] x", "y = DFT<axis=1>(x)"),
        "symmetric": (IMAGE, """y = Resize<mode="linear",
            coordinate_transformation_mode="half_pixel_symmetric">(x,,[1,1,1.7,0.65])""", 19),
    },
}  # fmt: skip


@pytest.mark.parametrize(("target", "name"), [(t, name) for t in TRAPS for name in TRAPS[t]])
def test_what_the_runtime_gets_wrong_is_rewritten(target, name, tmp_path):
    source = graph(*TRAPS[target][name])
    assert onnxsmith.inspect(source, target=target).misfits
    fit(source, target, tmp_path)
    (actual,) = CONSUMERS[target](tmp_path / "fit.onnx")(feeds_for(source))
    assert_same(actual, source)


def test_opencv_gets_no_loop(tmp_path):
    with pytest.raises(onnxsmith.UnsupportedError, match="Loop"):
        fit(graph(IMAGE, LOOP), "opencv", tmp_path)
