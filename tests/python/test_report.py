"""The HTML report, in headless Chromium."""

import shutil

import numpy as np
import onnx
import pytest
import torch
from commands import call, normal, refusal, report, write
from onnx import helper
from playwright.sync_api import sync_playwright

import onnxsmith

BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
FLOAT = onnx.TensorProto.FLOAT
SMALL = """(float[n,4] x) => (float[n,4] y, float[n,4] z) {
    same = Identity(x) product = MatMul(same, w) shifted = Add(product, b)
    y = Relu(shifted) z = Neg(x) }"""


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a report, which must run without an error and ask for nothing but itself."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    problems, requests = [], []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(path):
        page.goto(path.as_uri())
        return page

    yield open_report
    assert problems == []
    assert requests == [page.url]
    page.close()


def rows(page, title):
    section = page.locator("section", has=page.get_by_role("heading", name=title))
    return [row.locator("td").all_text_contents() for row in section.locator("tr:has(td)").all()]


def find(page, text):
    page.fill("#search", text)
    page.press("#search", "Enter")
    return page.locator(".selected")


def is_on_canvas(page, element):
    inner, outer = element.bounding_box(), page.locator("#canvas").bounding_box()
    return all(
        outer[start] <= inner[start] and inner[start] + inner[size] <= outer[start] + outer[size]
        for start, size in (("x", "width"), ("y", "height"))
    )


def small(path, shift=0.0):
    return write(path, SMALL, w=normal(4, 4), b=normal(4) + np.float32(shift))


def chain(path, names):
    """A node for each name, with a skip connection at every fourth."""
    nodes = [
        helper.make_node("Add", [f"t{i}", f"t{i - 3}"], [f"t{i + 1}"], name)
        if i % 4 == 3
        else helper.make_node("Sin", [f"t{i}"], [f"t{i + 1}"], name)
        for i, name in enumerate(names)
    ]
    ends = [[helper.make_tensor_value_info(f"t{i}", FLOAT, [2])] for i in (0, len(nodes))]
    graph = helper.make_graph(nodes, "g", *ends)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)
    return path


def chain_report(folder, names):
    model, page = chain(folder / "a.onnx", names), folder / "r.html"
    report("optimize", model, folder / "b.onnx", "--no-verify", "--report", page)
    return page


def test_optimize_shows_what_changed(tmp_path, visit):
    path = tmp_path / "é r.html"
    result = report("optimize", small(tmp_path / "a.onnx"), tmp_path / "b.onnx", "--report", path)
    page = visit(path)
    assert "verified" in page.locator(".facts dd").all_text_contents()
    assert ["Identity", "1", "0", "-1"] in rows(page, "Operators")
    assert {row[0]: int(row[1]) for row in rows(page, "Rewrites")} == result["rules"]
    assert [row[0] for row in rows(page, "Error per output")] == ["y", "z"]
    assert "Neg" in page.locator(".bars").first.text_content()
    assert page.locator(".item").count() == result["nodes"] + 3


def test_verify_opens_where_the_mismatch_starts(tmp_path, visit):
    models = small(tmp_path / "a.onnx"), small(tmp_path / "b.onnx", shift=0.5)
    result = report("verify", *models, "--report", tmp_path / "r.html", status=1)
    assert result["output_errors"]["y"] > 0.01
    assert result["output_errors"]["z"] == 0
    page = visit(tmp_path / "r.html")
    assert "'shifted'" in page.locator(".fault").last.text_content()
    assert page.locator(".marked.selected text").first.text_content() == "Add"


def test_export_groups_by_module(tmp_path, visit):
    def block():
        return torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh())

    model = torch.nn.Sequential(block(), block())
    onnxsmith.export(model, (torch.randn(2, 4),), tmp_path / "m.onnx", report=True)
    page = visit(tmp_path / "m.html")
    assert page.locator(".module").count() == 2
    assert page.locator(".item", has_text="Tanh").count() == 0
    page.locator(".module").first.click()
    page.locator(".item", has_text="Tanh").click()
    assert "0.1" in page.locator("#details p").all_inner_texts()[1]
    page.click("#collapse")
    assert page.locator(".item", has_text="Tanh").count() == 0


def test_a_failed_export_leaves_its_report(tmp_path, visit):
    def wrong(g, self):
        return g.op("Cos", self)

    class Sine(torch.nn.Module):
        def forward(self, x):
            return x.sin()

    with pytest.raises(onnxsmith.MismatchError):
        onnxsmith.export(
            Sine(),
            (torch.randn(3),),
            tmp_path / "m.onnx",
            custom_operators={torch.ops.aten.sin.default: wrong},
            report=tmp_path / "r.html",
        )
    assert "It starts in" in visit(tmp_path / "r.html").locator(".fault").text_content()


def test_names_stay_text(tmp_path, visit):
    names = [
        "</script><b id='made'>",
        "<!--<script>",
        "/<b id='made'>/a/Sin",
        "/<b id='made'>/b/Add",
        "/__proto__/constructor/Sin",
        "{{data}} \u2028 \"'\\ 图",
    ]
    page = visit(chain_report(tmp_path, names))
    for name in names:
        assert find(page, name).locator("title").text_content() == name
    assert page.locator("#made").count() == 0


@pytest.mark.parametrize(
    "name",
    [lambda i: f"n{i}", lambda i: f"/layers.{i // 8}/part{i // 4 % 2}/n{i}"],
    ids=["flat", "modules"],
)
def test_ten_thousand_nodes_stay_usable(tmp_path, visit, name):
    page = visit(chain_report(tmp_path, [name(i) for i in range(10_000)]))
    assert page.locator(".item").count() < 50
    found = find(page, name(7777))
    assert found.locator("title").text_content() == name(7777)
    assert page.locator(".item").count() < 150
    assert is_on_canvas(page, found)

    width = found.bounding_box()["width"]
    page.click("#zoom-in")
    assert found.bounding_box()["width"] > 1.2 * width
    page.get_by_role("button", name=f"to Sin {name(7778)}").click()
    assert page.locator(".selected title").text_content() == name(7778)


def test_a_bad_path_is_refused_before_any_work(tmp_path):
    model = small(tmp_path / "a.onnx")
    content = model.read_bytes()
    assert ".html" in refusal("optimize", model, tmp_path / "b.onnx", "--report", model)
    assert (
        call("optimize", model, tmp_path / "b.onnx", "--report", tmp_path / "no/r.html").returncode
        == 2
    )
    assert list(tmp_path.iterdir()) == [model]
    assert model.read_bytes() == content
