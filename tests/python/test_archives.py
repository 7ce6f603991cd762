"""What is easily lost on the way through an .npz or a .pt2 file."""

import zipfile

import numpy as np
import torch
from commands import report, write
from exporting import capture, convert, run


def test_names_that_start_with_a_slash(tmp_path):
    graph = '(float[3] "/in:0") => (float[3] "/fc/Neg") { "/fc/Neg" = Neg("/in:0") }'
    model = write(tmp_path / "m.onnx", graph)
    inputs, outputs = tmp_path / "in.npz", tmp_path / "out.npz"
    report("run", model, "--save-inputs", inputs, "--outputs", outputs)
    np.testing.assert_array_equal(np.load(outputs)["/fc/Neg"], -np.load(inputs)["/in:0"])
    assert report("verify", model, "--inputs", inputs, "--expected", outputs)["verified"] is True


def test_an_archive_without_arrays(tmp_path):
    model = write(tmp_path / "m.onnx", "() => (float y) { y = Neg(one) }", one=np.float32(1))
    report("run", model, "--save-inputs", tmp_path / "in.npz")
    assert np.load(tmp_path / "in.npz").files == []


def test_a_scalar_beyond_int64_keeps_its_sign(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            return x.clamp(max=123454321)

    x = torch.randn(3)
    torch.export.save(capture(Model(), (x,)), tmp_path / "small.pt2")
    with (
        zipfile.ZipFile(tmp_path / "small.pt2") as small,
        zipfile.ZipFile(tmp_path / "large.pt2", "w") as large,
    ):
        for name in small.namelist():
            large.writestr(name, small.read(name).replace(b"123454321", b"%d" % 2**63))
    torch.testing.assert_close(run(convert(tmp_path / "large.pt2", tmp_path), (x,)), [x])
