"""Surgery on ONNX graphs, by hand or by rules."""

from ._arrays import TensorAttribute
from ._graph import Graph, load
from ._node import Node
from ._rules import Applied, Refusal, Rule, rule
from ._value import Value

__all__ = [
    "Applied",
    "Graph",
    "Node",
    "Refusal",
    "Rule",
    "TensorAttribute",
    "Value",
    "load",
    "rule",
]
