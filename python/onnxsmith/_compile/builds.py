"""The sessions of one run of calls, which hold its weights as constants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.fx import GraphModule, Node

from .._native import session as native
from .effects import statistics_read_by
from .program import describe
from .snapshot import Snapshot

# Weights that are new at this many calls in a row are better passed as inputs.
_MOST_REBUILDS_IN_A_ROW = 3


@dataclass(frozen=True)
class Build:
    session: native.Session
    fed: list[int]
    """The position of the argument for each of the session's inputs."""
    updated: list[int]
    """The arguments whose new values are its last outputs."""


class Builds:
    """One for each set of weights, since Dynamo calls a graph for every module of a class."""

    def __init__(
        self,
        module: GraphModule,
        expansions: Mapping[Node, GraphModule],
        options: dict[str, Any],
        weights: Mapping[int, Tensor],
    ) -> None:
        self._module, self._expansions, self._options = module, expansions, options
        self._by_weights: dict[tuple[int, ...], tuple[Snapshot, Build]] = {}
        self._rebuilds_in_a_row = 0
        self._freeze(list(weights))
        self.updated = self.build(weights).updated
        if not weights.keys().isdisjoint(self.updated):
            self._freeze([position for position in weights if position not in self.updated])
            self.build(weights)

    def for_arguments(self, arguments: Sequence[Any]) -> Build:
        weights = [arguments[i] for i in self._frozen]
        known = self._by_weights.get(tuple(map(id, weights)))
        if known and known[0].holds(weights, [arguments[i] for i in self._statistics]):
            self._rebuilds_in_a_row = 0
            return known[1]
        self._rebuilds_in_a_row += bool(known)
        if self._rebuilds_in_a_row >= _MOST_REBUILDS_IN_A_ROW or any(
            map(Tensor.is_inference, weights)
        ):
            self._freeze([])
        return self.build(arguments)

    def build(
        self, arguments: Mapping[int, Any] | Sequence[Any], path: bytes | None = None
    ) -> Build:
        weights = {position: arguments[position] for position in self._frozen}
        builds, key = self._by_weights, tuple(map(id, weights.values()))
        builds.pop(key, None)
        statistics = [arguments[i] for i in self._statistics]
        snapshot = Snapshot(list(weights.values()), statistics, lambda _: builds.pop(key, None))
        program, positions = describe(self._module, self._expansions, weights)
        session, updated = native.compile(program, self._options, path)
        fed = [positions[port[0]] for port in session.inputs()]
        build = Build(session, fed, [positions[name] for name in updated])
        builds[key] = snapshot, build
        return build

    def _freeze(self, positions: list[int]) -> None:
        nodes = list(self._module.graph.nodes)
        statistics = {x for node in nodes for x in statistics_read_by(node)}
        self._by_weights.clear()
        self._frozen = positions
        self._statistics = [position for position in positions if nodes[position] in statistics]
