"""What `onnxsmith.export` refuses or warns of, and how it says so."""

import inspect
import re

import pytest
import torch
from commands import operators
from exporting import Function
from matching import assert_matches
from torch import nn
from torch.export import Dim

import onnxsmith


def line_of(code):
    """ "file:line" of the one line in this file that ends with the comment `code`."""
    lines = inspect.getsource(inspect.getmodule(line_of)).splitlines()
    (number,) = (i for i, line in enumerate(lines, 1) if line.endswith(f"# {code}"))
    return f"{__file__}:{number}"


def failure(kind, model, inputs, path, **options):
    with pytest.raises(kind) as caught:
        onnxsmith.export(model, inputs, path, **options)
    assert len(str(caught.value)) < 1500
    assert not path.exists()
    return str(caught.value)


@torch.library.custom_op("onnxsmith_test::opaque", mutates_args=())
def opaque(x: torch.Tensor) -> torch.Tensor:
    return x + 1


opaque.register_fake(torch.empty_like)

LIBRARY = torch.library.Library("onnxsmith_test", "FRAGMENT")
LIBRARY.define("halves(Tensor x, float gain) -> (Tensor, Tensor)")
LIBRARY.impl(
    "halves",
    lambda x, gain: (x.reshape(x.shape[0], 2, -1).sum(1) * gain, x.relu()),
    "CompositeImplicitAutograd",
)


def test_missing_operators_are_listed_together(onnx_path):
    class Model(nn.Module):
        def forward(self, x):
            y = opaque(x)  # first missing
            return torch.linalg.eigvalsh(y)  # second missing

    message = failure(onnxsmith.UnsupportedError, Model(), torch.eye(3), onnx_path)
    for part in ("opaque", "eigvalsh", line_of("first missing"), line_of("second missing")):
        assert part in message
    assert list(onnx_path.parent.iterdir()) == []


def test_pytorch_decomposes_an_operator_without_a_lowering(onnx_path):
    model = Function(lambda x: torch.ops.onnxsmith_test.halves(nn.functional.hardswish(x), 3.0))
    assert onnxsmith.export(model, torch.randn(3, 4), onnx_path, dynamic_shapes=[{0: "n"}]).verified
    assert "HardSwish" in operators(onnx_path)
    assert_matches(onnx_path, model, (torch.randn(5, 4),))


def test_an_axis_that_the_model_fixes(onnx_path):
    class Model(nn.Module):
        def forward(self, x):
            return x.reshape(4, 3)  # fixes the batch

    axes = {"x": {0: "batch"}}
    message = failure(
        onnxsmith.CaptureError, Model(), torch.randn(4, 3), onnx_path, dynamic_axes=axes
    )
    assert "'batch'" in message and "at 4" in message and line_of("fixes the batch") in message


def test_a_model_that_fails_on_its_example(onnx_path):
    message = failure(onnxsmith.CaptureError, nn.Linear(3, 3), torch.randn(4), onnx_path)
    assert "fails on the example inputs" in message


def test_a_model_that_neither_way_captures(onnx_path):
    class Model(nn.Module):
        def forward(self, x):
            return {x.sum().item() > 0 and "up": object()}  # not capturable

    message = failure(onnxsmith.CaptureError, Model(), torch.ones(3), onnx_path)
    assert "torch.export failed" in message and line_of("not capturable") in message


def test_tracing_takes_over_and_reports_the_frozen_branch(onnx_path):
    class Model(nn.Module):
        def forward(self, x):
            if x.sum() > 0:  # branch on data
                return x * 2
            return x - 1

    with pytest.warns(UserWarning) as caught:
        result = onnxsmith.export(Model(), torch.rand(3), onnx_path)
    assert [str(w.message) for w in caught if w.filename == __file__][-3:] == result.warnings
    traced, frozen, differs = result.warnings
    assert "traced" in traced and "torch.cond" in traced
    assert line_of("branch on data") in frozen
    assert "differs from PyTorch on the negated example" in differs
    assert result.verified is None


class SizeBranch(nn.Module):
    def forward(self, x):
        return x * 2 if x.shape[0] > 20 else x  # branch on a size


def test_a_branch_on_a_size_is_tried_on_its_other_side(onnx_path):
    x = torch.randn(4, 3)
    message = failure(
        onnxsmith.MismatchError, SizeBranch(), x, onnx_path, dynamic_shapes=[{0: "n"}]
    )
    assert "n=21" in message and line_of("branch on a size") in message
    result = onnxsmith.export(SizeBranch(), x, onnx_path, dynamic_shapes=[{0: Dim("n", max=20)}])
    assert (result.verified, result.warnings) == (True, [])


def test_a_branch_on_a_size_is_reported_without_verification(onnx_path):
    with pytest.warns(UserWarning, match=re.escape(line_of("branch on a size"))):
        onnxsmith.export(
            SizeBranch(), torch.randn(4, 3), onnx_path, dynamic_shapes=[{0: "n"}], verify=False
        )


def test_a_difference_at_size_one_is_reported(onnx_path):
    model = Function(lambda x: x + 1 if x.shape[0] == 1 else x * 2)
    with pytest.warns(UserWarning, match="differs from PyTorch on n=1"):
        onnxsmith.export(model, torch.randn(4, 3), onnx_path, dynamic_shapes=[{0: "n"}])


@pytest.mark.parametrize("example", [torch.randn(2, 3), torch.zeros(2, 3)])
def test_a_mismatch_from_capture_names_its_module(example, onnx_path):
    class TwoFaced(nn.Module):
        def forward(self, x):
            return x * (2 if torch.compiler.is_exporting() else 3)  # two-faced

    model = nn.Sequential(nn.Tanh(), nn.Sequential(TwoFaced(), nn.Tanh()), nn.Linear(3, 3))
    message = failure(onnxsmith.MismatchError, model, example, onnx_path)
    assert "module '1.0'" in message and line_of("two-faced") in message
    assert [file.name for file in onnx_path.parent.iterdir()] == ["model.mismatch.onnx"]
    assert "model.mismatch.onnx" in message


@pytest.mark.parametrize("dynamo", [True, False])
def test_a_mismatch_in_the_runtime_names_its_module(dynamo, onnx_path):
    class Magnifier(nn.Module):
        def forward(self, x):
            return torch.sin(x.exp() * 1e9)  # magnifies rounding

    model = nn.Sequential(nn.Linear(64, 64), Magnifier(), nn.Linear(64, 4))
    onnx_path.write_bytes(b"an earlier file")
    with pytest.raises(onnxsmith.MismatchError) as caught:
        onnxsmith.export(model, torch.randn(8, 64), onnx_path, dynamo=dynamo)
    assert "module '1'" in str(caught.value) and line_of("magnifies rounding") in str(caught.value)
    assert onnx_path.read_bytes() == b"an earlier file"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"dynamic_axes": {"inptu": [0]}}, "Did you mean 'input'"),
        ({"dynamic_axes": {"input": [2]}}, "no axis 2"),
        ({"dynamic_shapes": {"x": {0: "n"}}}, "the arguments are"),
        ({"input_names": ["a", "b"]}, "has 2 names"),
        ({"output_names": ["a", "b"]}, "has 2 names"),
        ({"input_names": ["a"], "output_names": ["a"]}, "named 'a'"),
        ({"opset_version": 9}, "from 10 to"),
        ({"target": "npu"}, "no target 'npu'"),
        ({"export_params": False}, "export_params=False"),
        ({"kwargs": {"mask": None}}, "do not fit forward"),
    ],
)
def test_bad_arguments(options, expected, onnx_path):
    assert expected in failure(onnxsmith.Error, nn.ReLU(), torch.randn(2, 3), onnx_path, **options)


def test_an_unwritable_output_fails_before_capture(tmp_path):
    model = Function(lambda x: pytest.fail("the model ran"))
    path = tmp_path / "no such folder" / "model.onnx"
    assert "no such folder" in failure(onnxsmith.Error, model, torch.randn(2), path)


def test_weights_without_values(onnx_path):
    model, x = nn.Linear(3, 3, device="meta"), torch.randn(2, 3, device="meta")
    assert "meta device" in failure(onnxsmith.Error, model, x, onnx_path)


class Scriptable(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout())

    def forward(self, image):
        y = self.body(image)
        batch, channels, height, width = y.shape
        return y.view(batch, channels, height * width) / y.size(1), y.mean([2, 3])


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("traced", [False, True])
def test_script_modules(traced, onnx_path):
    model, x = Scriptable().eval(), torch.randn(2, 3, 8, 8)
    script = torch.jit.trace(model, x) if traced else torch.jit.script(model)
    assert onnxsmith.export(script, x, onnx_path, dynamic_axes={"image": [0, 3]}).verified
    assert_matches(onnx_path, model, (torch.randn(3, 3, 8, 5),))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_script_module_with_control_flow(onnx_path):
    class Branch(nn.Module):
        def forward(self, x):
            return x * 2 if bool(x.sum() > 0) else x[:1]

    class Loop(nn.Module):
        def forward(self, x):
            for _ in range(x.shape[0]):
                x = x.sin()
            return x

    script = torch.jit.script(Loop())
    assert "a loop" in failure(onnxsmith.UnsupportedError, script, torch.ones(2), onnx_path)
    assert onnxsmith.export(torch.jit.script(Branch()), torch.ones(2), onnx_path).verified
    assert_matches(onnx_path, Branch(), (torch.ones(2),), (-torch.ones(2),))
