"""Programs that PyTorch can hold, but that have no faithful ONNX form."""

import pytest
import torch
from exporting import Function, capture, convert, export

import onnxsmith


@pytest.mark.filterwarnings("ignore:Casting complex values to real")
def test_a_copy_from_complex_into_real(tmp_path):
    def function(x):
        return torch.ops.aten.copy.default(x, torch.complex(x, x)).abs()

    with pytest.raises(onnxsmith.Error, match="the tensor that it writes to is complex"):
        export(Function(function), (torch.randn(3),), tmp_path)


def test_none_in_a_list_of_tensors(tmp_path):
    program = capture(Function(lambda x: torch.einsum("i,i", x, x)), (torch.randn(3),))
    (node,) = program.graph.find_nodes(op="call_function", target=torch.ops.aten.einsum.default)
    node.update_arg(1, [node.args[1][0], None])
    with pytest.raises(onnxsmith.Error, match="holds None"):
        convert(program, tmp_path)
