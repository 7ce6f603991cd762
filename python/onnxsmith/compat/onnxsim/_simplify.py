"""`simplify`, as a call of `edit` and one of `optimize`."""

from __future__ import annotations

import copy
import pathlib
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import onnx

from ..._edit import edit
from ..._errors import MismatchError
from ..._inspect import Overview, inspect
from ..._optimize import optimize
from ..._options import Model, Path, to_names
from ..._result import Result
from ._arguments import BadValueError, InputShapes, by_input, parse_size, require_known
from ._check import FILLS, Check
from ._passes import rules_to_skip

_FIRST_IR_WITH_FREE_INITIALIZERS = 4


def simplify(
    model: Path | onnx.ModelProto,
    check_n: int = 0,
    perform_optimization: bool = True,
    skip_fuse_bn: bool = False,
    overwrite_input_shapes: InputShapes | None = None,
    test_input_shapes: InputShapes | None = None,
    skipped_optimizers: Sequence[str] | None = None,
    skip_constant_folding: bool = False,
    skip_shape_inference: bool = False,
    input_data: Mapping[str, Any] | None = None,
    dynamic_input_shape: bool = False,
    custom_lib: Path | None = None,
    include_subgraph: bool = False,
    unused_output: Sequence[str] | None = None,
    tensor_size_threshold: str | int = "1.5GB",
    mutable_initializer: bool = False,
    *,
    input_shapes: InputShapes | None = None,
    initializers_as_constants: bool = True,
    inline_functions: bool = False,
    target_opset_version: int | Literal["latest"] | None = None,
    check_rtol: float = 1e-4,
    check_atol: float = 1e-5,
    input_fill: str = "random",
    import_custom_schemas: bool = True,
) -> tuple[onnx.ModelProto, bool]:
    """Gives a simplified copy of a model, and whether it passed the check.

    Args:
        model: A path or a ModelProto. No argument is changed.
        check_n: How many times to compare the two models. Above 0, a rewrite that changes the
            result is also found and undone.
        perform_optimization: False only folds constants.
        skip_fuse_bn: Keep BatchNormalization out of the layer before it.
        overwrite_input_shapes: New shapes, by input. The key None stands for the only input.
        test_input_shapes: The same, for the check alone.
        skipped_optimizers: Passes of onnxsim, or rules of onnxsmith, to leave out.
        skip_constant_folding: Leave operations on constants in the graph.
        skip_shape_inference: Write no shapes for inner tensors.
        input_data: Inputs for the check, by name.
        dynamic_input_shape: Only warns.
        custom_lib: A library of custom operators for ONNX Runtime.
        include_subgraph: No effect: subgraphs are always simplified.
        unused_output: Outputs to drop.
        tensor_size_threshold: The largest result of ConstantOfShape, Expand or Tile to fold.
        mutable_initializer: Keep initializers that are inputs as such.
        input_shapes: Deprecated: sets both maps of shapes.
        initializers_as_constants: False keeps every initializer as it is.
        inline_functions: Replace calls of the model's functions by their bodies.
        target_opset_version: The opset to convert to.
        check_rtol: As for `numpy.allclose`.
        check_atol: The same.
        input_fill: What the check feeds: "random", "ones", "zeros" or "arange".
        import_custom_schemas: No effect: unknown operators always pass through.

    Raises:
        RuntimeError: The model has no input or output of a given name.
        ValueError: A size or a fill cannot be read.
    """
    if dynamic_input_shape:
        warnings.warn("dynamic_input_shape is not needed: dynamic axes always stay", stacklevel=2)
    if input_shapes is not None:
        warnings.warn(
            "input_shapes is deprecated: use overwrite_input_shapes or test_input_shapes",
            stacklevel=2,
        )
        overwrite_input_shapes = test_input_shapes = input_shapes
    if input_fill not in FILLS:
        raise BadValueError(f"input_fill is {input_fill!r}, but must be one of {FILLS}")
    passes = to_names(skipped_optimizers) + (["fuse_bn_into_conv"] if skip_fuse_bn else [])
    latest = target_opset_version == "latest"
    options: dict[str, Any] = {
        "opset_version": onnx.defs.onnx_opset_version() if latest else target_opset_version,
        "skip": rules_to_skip(
            passes,
            optimize=perform_optimization,
            fold=not skip_constant_folding,
            inline=inline_functions,
        ),
        "fold_limit": parse_size(tensor_size_threshold),
        "value_info": None if skip_shape_inference else True,
        "freeze_initializers": initializers_as_constants and not mutable_initializer,
    }

    with tempfile.TemporaryDirectory(prefix="onnxsmith-") as name:
        folder = pathlib.Path(name)
        source = readable(model, folder / "source.onnx")
        overview = inspect(source, quiet=True)
        required = [port.name for port in overview.inputs if not port.has_default]
        check = Check(
            runs=check_n,
            shapes=by_input(test_input_shapes, required),
            data=by_input(input_data, [port.name for port in overview.inputs]),
            fill=input_fill,
            rtol=check_rtol,
            atol=check_atol,
            libraries=[] if custom_lib is None else [custom_lib],
        )
        shapes = by_input(overwrite_input_shapes, required)
        # A size may be baked into an initializer, which only changes once it is no input.
        unlists = bool(shapes) and len(required) < len(overview.inputs) and not mutable_initializer
        if unused_output or unlists or not initializers_as_constants:
            proto = copy.deepcopy(model) if isinstance(model, onnx.ModelProto) else onnx.load(model)
            _drop_outputs(proto, to_names(unused_output))
            if not initializers_as_constants:
                _list_initializers(proto)
            elif unlists:
                _unlist_initializers(proto, keep=set())
            source = readable(proto, folder / "listed.onnx")

        matches = True
        if shapes:
            matches = _reshape(source, folder / "shaped.onnx", shapes, overview, check)
            source = folder / "shaped.onnx"
        output = folder / "simplified.onnx"
        options |= {
            "custom_libraries": check.libraries,
            "inputs": check.data or None,
            "quiet": True,
        }
        matches &= _run_verified(
            lambda verify: optimize(source, output, verify=verify, **options),
            check_n > 0,
            # The check gives the verdict, and onnxsim has its own flag for freezing.
            unwanted=("not verified:", "--freeze-initializers"),
        )
        matches &= check_n <= 0 or check.passes(source, output)
        simplified = onnx.load(output)

    if not mutable_initializer:
        _unlist_initializers(simplified, keep=set())
    elif not initializers_as_constants:
        _unlist_initializers(simplified, keep={port.name for port in overview.inputs})
    return simplified, matches


def readable(model: Path | onnx.ModelProto, spare: pathlib.Path) -> Model:
    """The model as onnxsmith takes it. One that is too large to serialize goes to `spare`."""
    if not isinstance(model, onnx.ModelProto):
        return model
    weights = sum(len(tensor.raw_data) for tensor in model.graph.initializer)
    if weights < onnx.checker.MAXIMUM_PROTOBUF * 0.9:
        return bytes(model.SerializeToString())
    # Saving takes the weights out of the message.
    onnx.save(
        copy.deepcopy(model), spare, save_as_external_data=True, location=f"{spare.name}.data"
    )
    return spare


def _run_verified(
    operation: Callable[[bool], Result], verify: bool, unwanted: Sequence[str]
) -> bool:
    """Says whether nothing differed. As with onnxsim, there is a result either way."""
    try:
        notes = operation(verify).warnings
    except MismatchError as error:
        operation(False)
        reason = str(error).replace(", so nothing was written", "")
        warnings.warn(f"the check failed: {reason}", stacklevel=3)
        return False
    for note in notes:
        if not any(part in note for part in unwanted):
            warnings.warn(note, stacklevel=3)
    return True


def _reshape(
    source: Model, output: Path, shapes: dict[str, Any], overview: Overview, check: Check
) -> bool:
    """A size that was fixed may be baked into the graph, so a change to one is always verified."""
    asked = {
        name: [size if isinstance(size, str) or (size or 0) > 0 else None for size in sizes]
        for name, sizes in shapes.items()
    }
    changes_fixed_size = any(
        isinstance(old, int) and new not in (None, old)
        for port in overview.inputs
        for old, new in zip(port.shape or (), asked.get(port.name, ()), strict=False)
    )
    return _run_verified(
        lambda verify: edit(
            source, output, shape=asked, verify=verify, custom_libraries=check.libraries, quiet=True
        ),
        changes_fixed_size,
        unwanted=("already as asked",),
    )


def _drop_outputs(model: onnx.ModelProto, names: Sequence[str]) -> None:
    outputs = model.graph.output
    for name in names:
        require_known(name, [output.name for output in outputs], "output")
    for index in reversed(range(len(outputs))):
        if outputs[index].name in names:
            del outputs[index]


def _list_initializers(model: onnx.ModelProto) -> None:
    """No rule touches an initializer that a caller may override."""
    model.ir_version = max(model.ir_version, _FIRST_IR_WITH_FREE_INITIALIZERS)
    listed = {value.name for value in model.graph.input}
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in model.graph.initializer
        if tensor.name not in listed
    )


def _unlist_initializers(model: onnx.ModelProto, keep: set[str]) -> None:
    inputs = model.graph.input
    unlisted = {tensor.name for tensor in model.graph.initializer} - keep
    for index in reversed(range(len(inputs))):
        if inputs[index].name in unlisted:
            del inputs[index]
            model.ir_version = max(model.ir_version, _FIRST_IR_WITH_FREE_INITIALIZERS)
