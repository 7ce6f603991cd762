"""Reading the files of torch.export.save."""

import json
import random
import zipfile

import onnx
import pytest
import torch
from exporting import capture, convert, run

import onnxsmith


class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(40, 40), torch.nn.Linear(40, 40)
        self.second.weight = self.first.weight
        self.register_buffer("strided", torch.randn(90)[5:85:2], persistent=False)
        self.plain = torch.randn(40)

    def forward(self, x):
        y = self.second(self.first(x).relu()).tanh() * self.strided
        return torch.cond(y.sum() > 0, torch.sin, torch.cos, (y.clamp(max=torch.inf) + self.plain,))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    torch.manual_seed(0)
    module = Tied()
    torch.export.save(capture(module, (torch.randn(3, 40),), dynamic=True), folder / "m.pt2")
    model = convert(folder / "m.pt2", folder)
    with zipfile.ZipFile(folder / "m.pt2") as archive:
        entries = {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}
    return module, model, entries


def repack(entries, folder):
    with zipfile.ZipFile(folder / "m.pt2", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            if content is not None:
                archive.writestr(f"m/{name}", content)
    onnxsmith.export(folder / "m.pt2", None, folder / "m.onnx", verify=False)
    return onnx.load(folder / "m.onnx")


def test_weights_of_every_kind(saved):
    module, model, _ = saved
    x = torch.randn(1, 40)
    torch.testing.assert_close(run(model, (x,)), [module(x)])
    assert [len(weight.dims) for weight in model.graph.initializer].count(2) == 1
    assert "first.bias" in {weight.name for weight in model.graph.initializer}


def test_weights_without_values_are_named(tmp_path):
    with torch.device("meta"):
        program = torch.export.export(torch.nn.Linear(4, 4), (torch.ones(1, 4),))
    torch.export.save(program, tmp_path / "m.pt2")
    with pytest.raises(onnxsmith.Error, match="'weight' was saved without values"):
        onnxsmith.export(tmp_path / "m.pt2", None, tmp_path / "m.onnx")


def test_compressed_archive(saved, tmp_path):
    _, model, entries = saved
    assert repack(entries, tmp_path) == model


def test_derived_sizes_and_integer_inputs(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x, count, mode):
            return x[1:].view(-1, 2).sum(1) * count if mode == "pairs" else x

    sizes = ({0: 2 * torch.export.Dim("pairs") + 1}, torch.export.Dim.DYNAMIC, None)
    program = torch.export.export(Model(), (torch.randn(9), 3, "pairs"), dynamic_shapes=sizes)
    torch.export.save(program, tmp_path / "m.pt2")
    onnxsmith.export(tmp_path / "m.pt2", None, tmp_path / "m.onnx", verify=False)
    x = torch.randn(5)
    results = run(onnx.load(tmp_path / "m.onnx"), (x, torch.tensor(7)))
    torch.testing.assert_close(results, [Model()(x, 7, "pairs")])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("models/model.json", lambda text: text[:-9], "damaged.*not valid JSON"),
        ("models/model.json", lambda text: text.replace(b'"major": 8', b'"major": 9'), "Update"),
        ("models/model.json", lambda text: text.replace(b'"nodes"', b'"n"'), "damaged.*nodes"),
        ("models/model.json", lambda text: None, "holds 0 exported programs"),
        ("archive_version", lambda text: b"1", "newer.*Update"),
        ("archive_format", lambda text: None, "not an exported program"),
        ("data/weights/weight_0", lambda data: data[:64], "damaged.*first.weight"),
        ("data/weights/weight_0", lambda data: None, "damaged.*lacks"),
    ],
)
def test_bad_archives(saved, name, change, message, tmp_path):
    entries = saved[2]
    with pytest.raises(onnxsmith.Error, match=message):
        repack({**entries, name: change(entries[name])}, tmp_path)
    assert not (tmp_path / "m.onnx").exists()


def test_other_files_of_pytorch(tmp_path):
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "m.pt2")
    with pytest.raises(onnxsmith.Error, match=r"a file of torch\.save"):
        onnxsmith.export(tmp_path / "m.pt2", None, tmp_path / "m.onnx")


def slots(tree):
    keys = tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    for key in keys:
        yield tree, key
        yield from slots(tree[key])


def test_random_damage_is_an_error_and_no_crash(saved, tmp_path):
    entries, rng, refused = saved[2], random.Random(0), 0
    for _ in range(100):
        document = json.loads(entries["models/model.json"])
        everything = list(slots(document["graph_module"]["graph"]))
        (tree, key), (other, other_key) = rng.sample(everything, 2)
        borrowed = json.loads(json.dumps(other[other_key]))
        tree[key] = rng.choice([None, -1, 2**62, "", [], {}, borrowed])
        try:
            repack({**entries, "models/model.json": json.dumps(document)}, tmp_path)
        except onnxsmith.Error:
            refused += 1
    assert refused > 30
