"""In-place operators and writes through views, against eager PyTorch."""

import random

import pytest
import torch
import torch.nn.functional as F
from exporting import Function, capture, check, convert, export, run

import onnxsmith


def values(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def random_view(rng, name, x):
    """The source of a view, or of what may be one, of the variable `name` that holds `x`."""
    axis = rng.randrange(x.ndim) if x.ndim else 0
    choices = [
        f"{name}.unsqueeze({rng.randint(-x.ndim - 1, x.ndim)})",
        f"{name}.reshape(-1)",
        f"{name}.squeeze()",
        f"{name}.contiguous()",
        f"{name}.clone()",
        f"{name}.to(torch.{rng.choice(['float32', 'float64'])})",
        f"({name} * 2)",
        f"F.dropout({name}, 0.5, False)",
        f"{name}.expand(2, *{name}.shape)[1]",
    ]
    if x.ndim and x.numel():
        size = x.shape[axis]
        front = ":, " * axis
        start = rng.randrange(size)
        choices += 2 * [
            f"{name}[{front}{rng.randrange(-size, size)}]",
            f"{name}[{front}{start}:{rng.choice(['', size + 3, start + 1])}:{rng.randint(1, 2)}]",
            f"{name}.permute({rng.sample(range(x.ndim), x.ndim)})",
        ]
        choices += [
            f"{name}.narrow({axis}, {start - size}, 1)",
            f"{name}.chunk(2, {axis})[-1]",
            f"{name}.unbind({axis})[{start}]",
            f"{name}.flatten({axis})",
            f"{name}.unfold({axis}, {start + 1}, {start + 1})",
            f"{name}.reshape(-1, {size})",
        ]
    if x.ndim > 1:
        choices += [f"{name}.diagonal({rng.randint(-1, 1)}, -1, 0)", f"{name}.mT"]
    return rng.choice(choices)


def random_write(rng, name, x):
    other = f"torch.arange({x.numel()}).view({list(x.shape)})"
    choices = [
        f"{name}.add_({other})",
        f"{name} *= -1.5",
        f"{name}.copy_({other})",
        f"{name}.fill_({rng.randint(1, 9)})",
        f"{name}.clamp_(min=0.25)",
        f"torch.add({name}.clone(), 3, out={name})",
    ]
    if x.ndim and x.shape[0]:
        choices += [f"{name}[-1] += 2", f"{name}[torch.tensor([0])] = 4.0"]
        choices.append(f"{name}[{name} < 0] = 7")
    return rng.choice(choices)


def random_program(seed, x):
    """Runs each line as it is chosen, so that the next one fits the shapes."""
    rng = random.Random(seed)
    scope = {"torch": torch, "F": F, "x": x.clone()}
    names, lines = ["x"], []
    for _ in range(14):
        name = rng.choice(names[-4:] if rng.random() < 0.7 else names)
        if rng.random() < 0.65:
            names.append(f"v{len(names)}")
            lines.append(f"{names[-1]} = {random_view(rng, name, scope[name])}")
        else:
            lines.append(random_write(rng, name, scope[name]))
        exec(lines[-1], scope)
    results = ", ".join(f"{name} + 0" for name in names)
    source = "def program(x):\n    " + "\n    ".join([*lines, f"return {results},"])
    exec(source, scope)
    return scope["program"], source


def check_random_program(seed, folder):
    # Eighths, so that no step rounds.
    x = (values(3, 4, 2, seed=seed) * 8).round() / 8
    if seed % 3 == 0:
        x = x.transpose(0, 2)
    program, source = random_program(seed, x)
    print(source)
    check(program, (x,), folder, opset=(18, 10)[seed % 4 == 0])


@pytest.mark.parametrize("seed", range(12))
def test_random_views_and_writes(seed, tmp_path):
    check_random_program(seed, tmp_path)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(12, 200))
def test_many_random_views_and_writes(seed, tmp_path):
    check_random_program(seed, tmp_path)


def column(x):
    y = x + 1
    y[:, 0] += 5
    y[:, -1] = 0
    return y


def strided_rows(x):
    y = x.clone()
    y[1::2] *= 2
    y[-2:] -= 1
    return y


def earlier_view_sees_write(x):
    y = x.clone()
    first, second = y.chunk(2, 1)
    flat = y.view(-1)
    second.zero_()
    flat[0] = 9
    return first + 0, flat


def in_place_views(x):
    y = x.clone()
    z = y[:, 1:]
    z.t_().unsqueeze_(0).relu_()
    return y, z


def keeps_its_type(x):
    y = x.int()
    y += (x * 9).long()
    flags = x > 0
    flags &= x < 1
    z = x.clone()
    z /= x.double() + 9
    z **= 2
    return y, flags, z


def out_arguments(x):
    y = torch.zeros_like(x)
    torch.mul(x[:, 0], 2, out=y[:, 1])
    torch.sin(x[:, 2], out=y[:, 3])
    return y


def einsum_is_a_view(x):
    y = x.clone()
    torch.einsum("ij->ji", y)[0].neg_()
    return y


def dropout_is_itself(x):
    y = x.clone()
    F.dropout(y, 0.5, training=False).add_(1)
    return F.dropout(y, 0.5, training=False, inplace=True)


def reshape_copies_at_every_size(x):
    y = x.clone().view(-1, 2, 2)
    z = y.transpose(1, 2).reshape(-1, 4)
    z += 1
    return y, z


def unobserved_doubt(x):
    y = (x + 1).t().reshape(-1)
    y *= 2
    return y


def without_gradients(x):
    y = x * 2
    row = y[0]
    with torch.no_grad():
        y[:, 1] = 3
    return row + 0, y


def changes_its_input(x):
    x[:, 2:].mul_(2)
    return x.sum(1)


def spectrum(x):
    bins = torch.fft.rfft(x)
    kept = torch.zeros_like(bins)
    kept[:, :2] = bins[:, 1:] * bins[:, :2]
    kept *= 2
    return torch.fft.irfft(kept)


def from_the_storage(x):
    y = x.clone()
    y[:, 1:].as_strided((y.shape[0],), (4,)).fill_(1)
    return y


@pytest.mark.parametrize(
    "function",
    [
        column,
        strided_rows,
        earlier_view_sees_write,
        in_place_views,
        keeps_its_type,
        out_arguments,
        einsum_is_a_view,
        dropout_is_itself,
        reshape_copies_at_every_size,
        unobserved_doubt,
        without_gradients,
        changes_its_input,
        from_the_storage,
        spectrum,
    ],
)
def test_at_every_batch_size(function, tmp_path):
    check(function, (values(6, 4),), tmp_path, others=[(values(1, 4),), (values(3, 4),)])


def test_common_writes_need_no_scatter(tmp_path):
    model = check(column, (values(6, 4),), tmp_path, others=[(values(3, 4),)])
    assert not [node for node in model.graph.node if node.op_type.startswith("Scatter")]


def test_write_that_depends_on_the_batch_size_is_refused(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            y = x + 1
            y.t().reshape(-1).zero_()
            return y

    assert Model()(values(1, 4)).eq(0).all()
    assert Model()(values(3, 4)).ne(0).all()
    with pytest.raises(onnxsmith.Error, match=r"aten\.reshape.*test_mutation\.py.*dynamic size"):
        export(Model(), (values(3, 4),), tmp_path, dynamic=True)


def test_write_to_overlapping_windows_is_refused(tmp_path):
    def function(x):
        y = x + 1
        y.unfold(0, 3, 1).add_(1)
        return y

    with pytest.raises(onnxsmith.Error, match="share memory"):
        export(Function(function), (values(6),), tmp_path)


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("functionalized", [False, True])
def test_changed_buffers_and_inputs_are_extra_outputs(functionalized, saved, tmp_path):
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(4))
            self.register_buffer("unchanged", torch.ones(4))

        def forward(self, x):
            self.total[:2] += x[0, :2]
            x.relu_()
            return x * self.total * self.unchanged

    x = values(3, 4)
    program = capture(Counter(), (x,))
    if functionalized:
        program = program.run_decompositions()
    if saved:
        torch.export.save(program, tmp_path / "m.pt2")
    model = convert(tmp_path / "m.pt2" if saved else program, tmp_path)
    assert [output.name for output in model.graph.output] == [
        "output",
        "total_updated",
        "x_updated",
    ]
    eager, changed = Counter(), x.clone()
    torch.testing.assert_close(run(model, (x,)), [eager(changed), eager.total, changed])
