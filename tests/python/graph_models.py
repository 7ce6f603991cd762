"""Small models for the tests of the graph API."""

import numpy as np
import onnx
import reference

HEAD = '<ir_version: 8, opset_import: ["" : 17, "my" : 1]>\n'

LAYERS = """
layers (float[N,4] x) => (float[N,2] y)
<float[4,3] w = {1,-2,3, 4,5,-6, -7,8,9, 1,1,1}, float[3,2] v = {1,2, 3,-4, 5,6}>
{
  [first] a = MatMul(x, w)
  [act] b = LeakyRelu<alpha = 0.25>(a)
  [second] y = MatMul(b, v)
}
"""

BRANCHES = """
branches (float[N,4] x, bool c) => (float[N,4] y)
{
  [outer] a = Neg(x)
  [choice] y = If(c) <
    then_branch = yes () => (float[N,4] t) { [inner] t = Relu(a) },
    else_branch = no () => (float[N,4] e) { e = Abs(x) }>
}
"""

X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)


def parse(text):
    return onnx.parser.parse_model(HEAD + text)


def run(model, **feeds):
    """The outputs of a graph, bytes or a ModelProto, which must pass ONNX's checker."""
    serialized = model.SerializeToString() if isinstance(model, onnx.ModelProto) else bytes(model)
    onnx.checker.check_model(serialized, full_check=True)
    return reference.load(serialized).run(None, feeds)
