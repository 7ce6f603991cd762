"""What every way of capturing a model gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Graph, GraphModule, Node

from .._errors import UnsupportedError

_WEIGHT_KINDS = {
    InputKind.PARAMETER: "parameter",
    InputKind.BUFFER: "buffer",
    InputKind.CONSTANT_TENSOR: "constant",
}


@dataclass(frozen=True)
class Weight:
    kind: str
    name: str
    tensor: Tensor


@dataclass
class Captured:
    graph: Graph
    root: nn.Module
    """Holds the subgraphs that `graph` names."""
    weights: list[Weight | None]
    """For each placeholder; None for an input of the user's."""
    updates: list[str | None]
    """For each result, the placeholder whose new value it is."""
    expansions: dict[Node, GraphModule] = field(default_factory=dict)
    """PyTorch's decompositions of calls that have no lowering."""
    frozen: list[str] = field(default_factory=list)
    """Where tracing turned a tensor into a Python value."""

    @staticmethod
    def from_program(program: ExportedProgram) -> Captured:
        signature = program.graph_signature
        weights = [_weight(program, spec) for spec in signature.input_specs]
        placeholder_of = {s.target or s.arg.name: s.arg.name for s in signature.input_specs}
        updates = [
            None if spec.kind == OutputKind.USER_OUTPUT else placeholder_of.get(spec.target or "")
            for spec in signature.output_specs
        ]
        return Captured(program.graph, program.graph_module, weights, updates)

    def user_values(self) -> list[Any]:
        """What capture saw for each input of the user's: a tensor, often fake, or a number."""
        placeholders = self.graph.find_nodes(op="placeholder")
        pairs = zip(placeholders, self.weights, strict=True)
        return [node.meta.get("val") for node, weight in pairs if weight is None]


def _weight(program: ExportedProgram, spec: Any) -> Weight | None:
    if spec.kind == InputKind.USER_INPUT:
        return None
    if spec.kind not in _WEIGHT_KINDS:
        raise UnsupportedError(
            f"the program has an input of kind {spec.kind.name} ({spec.target}), which ONNX cannot "
            "hold: quantized modules and operators with side effects make those"
        )
    tensor = program.state_dict.get(spec.target)
    tensor = program.constants[spec.target] if tensor is None else tensor
    return Weight(_WEIGHT_KINDS[spec.kind], spec.target, tensor)
