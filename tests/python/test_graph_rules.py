"""Rules that are written in Python."""

import numpy as np
import pytest
from graph_models import BRANCHES, LAYERS, X, parse, run
from numpy.testing import assert_allclose

import onnxsmith
from onnxsmith.graph import Refusal, load, rule


@rule("LeakyRelu")
def leaky_to_prelu(g, node):
    return g.op("PRelu", node.inputs[0], [node.attrs.get("alpha", 0.01)])


@rule("LeakyRelu")
def forgets_the_slope(g, node):
    return g.op("Relu", node.inputs[0])


def optimize(*rules, text=LAYERS, **options):
    return onnxsmith.optimize(parse(text), rules=rules, quiet=True, **options)


def test_a_rule_is_verified_and_counted():
    result = optimize(leaky_to_prelu, skip=[r.name for r in onnxsmith.list_rules()])
    assert result.verified and result.rules == {"leaky_to_prelu": 1}
    assert result.after.operators == {"MatMul": 2, "PRelu": 1}


def test_a_wrong_rule_is_undone():
    result = optimize(forgets_the_slope)
    assert result.verified and "forgets_the_slope" not in result.rules
    assert [(item.rule, item.node) for item in result.undone] == [
        ("forgets_the_slope", "LeakyRelu 'act'")
    ]
    assert_allclose(run(result.model, x=X), run(parse(LAYERS), x=X), rtol=1e-5)


def test_refusals_are_explained():
    @rule("LeakyRelu")
    def picky(g, node):
        g.op("Neg", node.inputs[0])
        raise Refusal("the slope is too steep")

    def reshapes(g, node):
        return g.value("x") if node.op == "LeakyRelu" else None

    result = optimize(picky, reshapes, explain=True)
    reasons = {item.rule: item.reason for item in result.refusals}
    assert reasons["picky"] == "the slope is too steep"
    assert "another type or shape" in reasons["reshapes"]
    assert "Neg" not in result.after.operators


def test_rules_reach_subgraphs_and_plugins():
    @rule("Relu", exact=True)
    def relu_to_max(g, node):
        return g.op("Max", node.inputs[0], 0)

    g = load(parse(BRANCHES))
    assert g.apply(relu_to_max).count == len(g.find("Max")) == 1
    assert_allclose(run(g, x=X, c=np.array(True))[0], np.maximum(-X, 0))

    @rule("my::Twice")
    def expand(g, node):
        return g.op("Add", node.inputs[0], node.inputs[0])

    text = "m (float[3,4] x) => (float[3,4] y, float[3,4] z) { y = my.Twice(x)  z = my.Other(x) }"
    assert optimize(expand, text=text).after.operators.get("Add") == 1


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda g, node: 1 / 0, ZeroDivisionError, "division"),
        (lambda g, node: 3, onnxsmith.Error, "must give None, or a value"),
        (lambda g, node: g.remove(node), onnxsmith.Error, "cannot change the graph"),
        (lambda g, node: g.op("Neg", node.output), onnxsmith.Error, "computed later"),
        (lambda g, node: load(parse(LAYERS)).value("x"), onnxsmith.Error, "another graph"),
        (rule("Reul")(lambda g, node: None), onnxsmith.Error, "Did you mean.*'Relu'"),
        (rule(name="merge_casts")(lambda g, node: None), onnxsmith.Error, "already a rule"),
        (42, onnxsmith.Error, "a rule is a function"),
    ],
)
def test_faulty_rules_stop_the_run(function, error, message):
    with pytest.raises(error, match=message):
        optimize(function)


def test_parts_do_not_outlive_their_call():
    kept = []
    optimize(rule("MatMul")(lambda g, node: kept.append((g, node, node.inputs[1].values))))
    g, node, weight = kept[0]
    assert weight[0].tolist() == [1, -2, 3]
    for action in (lambda: g.nodes, lambda: node.op, lambda: g.constant(1)):
        with pytest.raises(onnxsmith.Error, match="last only"):
            action()


def test_apply_is_all_or_nothing():
    g = load(parse(LAYERS))
    first, before = g.nodes[0], bytes(g)

    @rule("PRelu")
    def meddles(_, node):
        g.cleanup()

    with pytest.raises(onnxsmith.Error, match="while rules run"):
        g.apply(leaky_to_prelu, meddles)
    assert g.apply(leaky_to_prelu, at=[first]).count == 0
    assert bytes(g) == before
    assert g.apply(leaky_to_prelu).rules == {"leaky_to_prelu": 1}
    assert first.o().op == "PRelu"


def test_a_rule_that_never_settles_ends():
    @rule("MatMul")
    def restless(g, node):
        return g.op("MatMul", node.inputs[0], node.inputs[1].values)

    g = load(parse(LAYERS))
    assert g.apply(restless).count > 100
    assert_allclose(run(g, x=X), run(parse(LAYERS), x=X))
