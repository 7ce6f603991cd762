"""Every zoo model under `torch.compile`, at both sizes, with nothing left to PyTorch."""

import pytest
import torch
import zoo
from compiling import assert_same, compiled, computed_in_pytorch


@pytest.mark.sweep
@pytest.mark.filterwarnings("error:onnxsmith")
@pytest.mark.parametrize("name", zoo.CASES)
@torch.no_grad()
def test_model(name):
    torch.compiler.reset()
    case = zoo.build(name)
    # The comparison is made here.
    ours = compiled(case.module, verify=False)
    for inputs in (case.inputs, case.other_inputs):
        assert_same(ours(*inputs), case.module(*inputs))
        assert computed_in_pytorch(ours, *inputs)[0] == set()
