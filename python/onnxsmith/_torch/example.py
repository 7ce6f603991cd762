"""A model's example inputs, flattened and named."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, SymIntArgument, TensorArgument
from torch.utils import _pytree as pytree

from .._errors import Error


@dataclass(frozen=True)
class Example:
    leaves: list[Any] | None
    """None for a program that was saved without inputs."""
    structure: pytree.TreeSpec
    """Of (args, kwargs)."""
    parameters: list[str]
    """The parameter of `forward` that takes each positional argument."""
    names: list[str]
    fed: list[bool]
    """Which leaves become inputs of the ONNX model."""

    @staticmethod
    def for_module(module: torch.nn.Module, args: Any, kwargs: Mapping[str, Any] | None) -> Example:
        args, kwargs = _as_tuple(args), dict(kwargs or {})
        signature = _signature(module)
        if args and isinstance(args[-1], dict) and not kwargs and _are_keywords(args, signature):
            args, kwargs = args[:-1], args[-1]
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise Error(f"the example inputs do not fit forward{signature}: {error}") from None

        parameters = _positional_names(signature, len(args))
        paths, structure = pytree.tree_flatten_with_path((args, kwargs))
        names = []
        for path, _ in paths:
            group, *keys = (_key_of(entry) for entry in path)
            if group == 0:
                keys[0] = parameters[keys[0]]
            names.append("_".join(map(str, keys)))
        leaves = [leaf for _, leaf in paths]
        fed = [isinstance(leaf, Tensor) for leaf in leaves]
        return Example(leaves, structure, parameters, names, fed)

    @staticmethod
    def for_program(
        program: ExportedProgram, args: Any, kwargs: Mapping[str, Any] | None
    ) -> Example:
        structure = program.call_spec.in_spec
        specs = program.graph_signature.input_specs
        inputs = [spec.arg for spec in specs if spec.kind == InputKind.USER_INPUT]
        given = (_as_tuple(args), dict(kwargs or {}))
        call = given if any(given) else program.example_inputs
        leaves = None
        if call is not None:
            order = {key: index for index, key in enumerate(structure.child(1).context)}
            keywords = dict(sorted(call[1].items(), key=lambda item: order.get(item[0], -1)))
            leaves = pytree.tree_leaves((call[0], keywords))
            if len(leaves) != len(inputs):
                raise Error(f"the program takes {len(inputs)} inputs, but {len(leaves)} were given")
        signature = program.module_call_graph[0].signature
        parameters = (signature.forward_arg_names if signature else None) or []
        fed = [isinstance(argument, TensorArgument | SymIntArgument) for argument in inputs]
        return Example(leaves, structure, parameters, [arg.name for arg in inputs], fed)

    def named(self, input_names: Sequence[str]) -> Example:
        positions = list(itertools.compress(itertools.count(), self.fed))
        if len(input_names) > len(positions):
            raise Error(
                f"input_names has {len(input_names)} names, but the example has "
                f"{len(positions)} tensors"
            )
        names = list(self.names)
        for position, name in zip(positions, input_names, strict=False):
            names[position] = name
        return replace(self, names=names)

    def call(self, leaves: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        return args, kwargs


def fresh(leaves: Sequence[Any]) -> list[Any]:
    """Copies that a model may write to, and that share no memory with each other."""
    return [leaf.detach().clone() if isinstance(leaf, Tensor) else leaf for leaf in leaves]


def _signature(module: torch.nn.Module) -> inspect.Signature:
    schema = getattr(module.forward, "schema", None)
    if schema is None:
        return inspect.signature(module.forward)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = [argument.name.replace(".", "_") for argument in schema.arguments[1:]]
    return inspect.Signature([inspect.Parameter(name, kind) for name in names])


def _as_tuple(args: Any) -> tuple[Any, ...]:
    if args is None:
        return ()
    return args if type(args) is tuple else (args,)


def _are_keywords(args: tuple[Any, ...], signature: inspect.Signature) -> bool:
    """torch.onnx.export's older form passes keyword arguments as a last dictionary."""
    if len(args) > 1 and not args[-1]:
        return True
    try:
        signature.bind(*args[:-1], **args[-1])
    except TypeError:
        return False
    return bool(args[-1]) and all(key in signature.parameters for key in args[-1])


def _positional_names(signature: inspect.Signature, count: int) -> list[str]:
    names: list[str] = []
    for parameter in signature.parameters.values():
        if parameter.kind == parameter.VAR_POSITIONAL:
            names += [f"{parameter.name}_{index}" for index in range(count - len(names))]
        names.append(parameter.name)
    return names[:count]


def _key_of(entry: Any) -> Any:
    return next(getattr(entry, field) for field in ("idx", "key", "name") if hasattr(entry, field))
