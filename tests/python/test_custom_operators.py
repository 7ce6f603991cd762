"""Forms for custom operators, plugin nodes and the ATen fallback."""

import onnx
import pytest
import torch
from exporting import capture, run

import onnxsmith


@torch.library.custom_op("onnxsmith_tests::swish", mutates_args=())
def swish(x: torch.Tensor, beta: float = 1.0) -> torch.Tensor:
    return x * torch.sigmoid(beta * x)


@torch.library.custom_op("onnxsmith_tests::halves", mutates_args=())
def halves(x: torch.Tensor, rows: int) -> tuple[torch.Tensor, torch.Tensor]:
    return tuple(half.reshape(rows, 2, 1).clone() for half in x.chunk(2, 1))


@torch.library.custom_op("onnxsmith_tests::clear", mutates_args=("x",))
def clear(x: torch.Tensor) -> None:
    x.zero_()


swish.register_fake(lambda x, beta=1.0: torch.empty_like(x))
halves.register_fake(lambda x, rows: (x.new_empty(rows, 2, 1), x.new_empty(rows, 2, 1)))


def swish_form(g, x, beta=1.0):
    return g.op("Mul", x, g.op("Sigmoid", g.op("Mul", x, beta)))


def halves_form(g, x, rows):
    parts = g.op("Split", x, [2, 2], axis=1, outputs=2)
    return [g.op("Reshape", part, [rows, 2, 1]) for part in parts]


class Model(torch.nn.Module):
    def forward(self, x):
        first, second = halves(swish(x, 1.5), x.shape[0])
        return swish(first).relu_().flatten(1) + second[..., 0]


@pytest.fixture(scope="module")
def program():
    return capture(Model(), (torch.linspace(-2, 2, 12).view(3, 4),), dynamic=True)


def export(program, folder, forms=None, **options):
    forms = {swish: swish_form, torch.ops.onnxsmith_tests.halves: halves_form, **(forms or {})}
    path = folder / "m.onnx"
    result = onnxsmith.export(program, None, path, custom_operators=forms, quiet=True, **options)
    onnx.checker.check_model(path, full_check=True)
    return result, onnx.load(path)


def test_standard_forms_are_verified(program, tmp_path):
    result, model = export(program, tmp_path)
    assert result.verified
    x = torch.randn(5, 4)
    torch.testing.assert_close(run(model, (x,)), [Model()(x)])


def test_wrong_form_is_caught(program, tmp_path):
    with pytest.raises(onnxsmith.MismatchError):
        export(program, tmp_path, {swish: lambda g, x, beta=1.0: swish_form(g, x)})


@pytest.mark.parametrize("saved", [False, True])
def test_plugin_node(program, saved, tmp_path):
    def plugin(g, x, beta=1.0):
        return g.op("my.plugins::Swish", x, beta=beta, version=2)

    if saved:
        torch.export.save(program, tmp_path / "m.pt2")
    source = tmp_path / "m.pt2" if saved else program
    result, model = export(source, tmp_path, {swish: plugin})
    assert result.verified is None
    assert "Swish" in " ".join(result.warnings)
    nodes = [node for node in model.graph.node if node.domain == "my.plugins"]
    assert [node.attribute[0].f for node in nodes] == [1.5, 1.0]
    assert ("my.plugins", 2) in {(entry.domain, entry.version) for entry in model.opset_import}
    sizes = [info.type.tensor_type.shape.dim for info in (*model.graph.input, *model.graph.output)]
    assert sizes[1][0] == sizes[0][0]
    assert sizes[1][1].dim_value == 2


def test_form_replaces_a_lowering(tmp_path):
    forms = {"aten::gelu": lambda g, self: g.op("com.microsoft::Gelu", self)}
    result, model = export(capture(torch.nn.GELU(), (torch.randn(4),)), tmp_path, forms)
    assert result.verified
    assert [node.domain for node in model.graph.node] == ["com.microsoft"]


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (lambda g, x, beta=1.0: g.op("Cast", x, to=7), r"gives int64.*PyTorch gives float32"),
        (lambda g, x, beta=1.0: g.op("Concat", x, x, axis=1), r"8\], but PyTorch"),
        (lambda g, x, beta=1.0: (x, x), "gives 2 results"),
        (lambda g, x, beta=1.0: 3, "no tensor"),
        (lambda g, x, beta=1.0: g.op("Swishy", x), "no operator 'Swishy'"),
        (lambda g, x: x, "TypeError.*beta"),
    ],
)
def test_bad_forms_are_named_with_the_line(program, form, message, tmp_path):
    with pytest.raises(onnxsmith.Error, match=rf"swish.*halves\(swish.*{message}"):
        export(program, tmp_path, {swish: form})


def test_values_do_not_outlive_their_call(program, tmp_path):
    kept = []
    export(program, tmp_path, {swish: lambda g, x, beta=1.0: kept.append(x) or x}, verify=False)
    with pytest.raises(onnxsmith.Error, match="last only"):
        _ = kept[0].shape


def test_operator_that_writes_is_refused(program, tmp_path):
    with pytest.raises(onnxsmith.UnsupportedError, match="changes its arguments"):
        export(program, tmp_path, {clear: swish_form})

    class Clearing(torch.nn.Module):
        def forward(self, x):
            y = x + 1
            clear(y)
            return y

    clearing = capture(Clearing(), (torch.ones(2),))
    with pytest.raises(onnxsmith.UnsupportedError, match="cannot change its arguments"):
        export(clearing, tmp_path, {"onnxsmith_tests::clear": lambda g, x: x})


def test_aten_fallback(tmp_path):
    class Spectrum(torch.nn.Module):
        def forward(self, x):
            return torch.linalg.eigh(x + x.mT, UPLO="U")[0].flatten()

    program = capture(Spectrum(), (torch.randn(2, 3, 3),), dynamic=True)
    result, model = export(program, tmp_path, aten_fallback=True)
    assert result.verified is None
    (node,) = (node for node in model.graph.node if node.op_type == "ATen")
    assert {entry.name: onnx.helper.get_attribute_value(entry) for entry in node.attribute} == {
        "operator": b"linalg_eigh",
        "overload_name": b"",
        "UPLO": b"U",
        "input_names": [b"self"],
    }
