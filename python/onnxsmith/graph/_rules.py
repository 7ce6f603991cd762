"""Rewrite rules that are written in Python."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from .. import _native
from .._errors import Error
from . import _graph, _node, _value
from ._handles import Handles, to_name

RuleFunction: TypeAlias = "Callable[[_graph.Graph, _node.Node], Any]"


class Refusal(Exception):
    """Raised by a rule to leave a near match alone. `explain=True` reports the reason."""


@dataclass(frozen=True)
class Rule:
    """See `rule`."""

    function: RuleFunction
    name: str
    roots: tuple[str, ...] = ()
    exact: bool = False

    def __call__(self, graph: _graph.Graph, node: _node.Node) -> Any:
        return self.function(graph, node)


@dataclass(frozen=True)
class Applied:
    """What `Graph.apply` did."""

    rules: dict[str, int]
    """How often each rule was applied."""
    refusals: list[tuple[_node.Node, str]]
    """The near matches that remain, with the reason."""

    @property
    def count(self) -> int:
        return sum(self.rules.values())


def rule(
    *roots: str, name: str | None = None, exact: bool = False
) -> Callable[[RuleFunction], Rule]:
    """Makes a rule of a function `(graph, node)`, for `onnxsmith.optimize` or `Graph.apply`.

    The function returns None, or what replaces the node's outputs: a value, or a list of them. It
    may read the graph and write new nodes, but changes nothing. It must always give the same answer
    for the same graph, since a faulty rewrite is found by replaying.

    Args:
        roots: The operators at which it is tried, as `Graph.op` names them. By default all.
        name: Its name in results and warnings. By default the function's.
        exact: Whether results keep every bit, and not only their mathematical value.
    """
    if not all(isinstance(root, str) for root in roots):
        raise Error('rule takes names of operators, as in @rule("Relu") or @rule()')

    def decorate(function: RuleFunction) -> Rule:
        if not callable(function):
            raise Error(f"a rule is a function of a graph and a node, not {function!r:.80}")
        own_name = getattr(function, "__name__", type(function).__name__)
        return Rule(function, to_name(name or own_name), roots, exact)

    return decorate


def native_rule(item: Any) -> tuple[str, list[str], bool, Callable[..., Any]]:
    """Called by the native library, for a rule or a plain function."""
    made = item if isinstance(item, Rule) else rule()(item)
    return made.name, list(made.roots), bool(made.exact), functools.partial(_call, made)


def _call(rule: Rule, workspace: _native.Workspace, id: int) -> list[int | None] | str | None:
    handles = Handles(workspace)
    node = handles.get(_node.Node, id)
    try:
        result = rule(node.graph, node)
    except Refusal as refusal:
        return str(refusal)
    if result is None:
        return None
    values = list(result) if isinstance(result, list | tuple) else [result]
    if len(values) > len(node.outputs) or not all(
        value is None or isinstance(value, _value.Value) for value in values
    ):
        raise Error(
            f"the rule {rule.name!r} gave {result!r:.80} for {node}. "
            "It must give None, or a value for each output"
        )
    return [None if value is None else handles.id_of(_value.Value, value) for value in values]
