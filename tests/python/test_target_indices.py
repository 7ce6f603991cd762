"""A target that takes no negative index gets none, however the source computes them."""

import onnx
import pytest
from fitting import assert_computes, feeds_for, fit, graph, table
from reference import load

SHIFTED = "c = Less(i,#0) s = Add(i,#1) j = Where(c,s,i)"


@pytest.mark.parametrize(
    ("indices", "has_mod"), [("j = Mod(i,#-4)", True), (SHIFTED, True), (SHIFTED, False)]
)
def test_what_only_resembles_a_wrapped_index_is_wrapped(indices, has_mod, tmp_path):
    source = graph("float[h,3] x, int64[64] i", f"{indices} y = Gather(x,j)")
    limits = {"Gather": {"forms": ["nonnegative_indices"]}, "Mod": has_mod}
    _, fitted = fit(source, table(tmp_path, extends="onnx", operators=limits), tmp_path)
    assert_computes(fitted, source)
    (gather,) = [node for node in fitted.graph.node if node.output[0] == "y"]
    fitted.graph.output.append(onnx.ValueInfoProto(name=gather.input[1]))
    assert load(fitted).run(None, feeds_for(fitted))[1].min() >= 0
