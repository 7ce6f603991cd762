"""`OnnxOptimizer`, whose rewrites are rules and edits of `onnxsmith.graph`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from ..._errors import Error
from ..._options import Model
from ...graph import Node, Value, load
from . import _attention
from ._resize import resize_to_skip

if TYPE_CHECKING:
    import onnx

Optimizer: TypeAlias = Callable[["OnnxOptimizer"], Any]
Detection: TypeAlias = tuple[bool, int, int, Node | None, Node | None, Node | None, Node | None]


class CustomOpSymbolicRegistry:
    """The functions that `OnnxOptimizer.common_opt` calls."""

    _OPTIMIZER: ClassVar[list[Optimizer]] = []

    @classmethod
    def optimizer(cls, fn: Optimizer) -> None:
        cls._OPTIMIZER.append(fn)


def register_optimizer() -> Callable[[Optimizer], Optimizer]:
    """A decorator that adds a function of the optimizer to each `common_opt`."""

    def register(fn: Optimizer) -> Optimizer:
        CustomOpSymbolicRegistry.optimizer(fn)
        return fn

    return register


def check_exists(path: str | os.PathLike[str]) -> str:
    if not Path(path).is_file():
        raise AssertionError(f"not found onnx file: {os.fspath(path)}")
    return os.fspath(path)


class OnnxOptimizer:
    """Prepares a model for TensorRT, step by step. No step is verified: see `onnxsmith.verify`.

    Rewrites end with `cleanup`. They leave alone what is known to break a plugin's limits, and
    warn where that cannot be known.
    """

    # The levels of onnx-graphsurgeon's logger.
    VERBOSE, DEBUG, INFO, WARNING, ERROR = 0, 10, 20, 30, 40

    def __init__(self, input: Model, severity: int | None = None) -> None:
        self.severity = self.INFO if severity is None else severity
        if isinstance(input, str | os.PathLike):
            self._log(self.INFO, f"load onnx file: {check_exists(input)}")
        self.graph = load(input, freeze_initializers=True)
        self._value_info: bool | None = None

    def set_severity(self, severity: int) -> None:
        self.severity = severity

    def load_onnx(self, onnx_path: str | os.PathLike[str]) -> onnx.ModelProto:
        import onnx

        model = onnx.load(check_exists(onnx_path))
        self._log(self.INFO, f"load onnx file: {os.fspath(onnx_path)}")
        return model

    def save_onnx(self, onnx_path: str | os.PathLike[str]) -> None:
        self.graph.save(onnx_path, value_info=self._value_info)
        self._log(self.INFO, f"save onnx file: {os.fspath(onnx_path)}")

    def info(self, prefix: str = "") -> None:
        """Prints the graph's size, if the severity is VERBOSE."""
        g = self.graph
        sizes = f"{len(g.nodes)} nodes, {len(g.tensors())} tensors, {len(g.inputs)} inputs"
        self._log(self.VERBOSE, f"{prefix} .. {sizes}, {len(g.outputs)} outputs")

    def cleanup(self, return_onnx: bool = False) -> onnx.ModelProto | None:
        self.graph.cleanup()
        return self.graph.to_onnx(value_info=self._value_info) if return_onnx else None

    def select_outputs(self, keep: Sequence[int], names: Sequence[str] | None = None) -> None:
        """Keeps outputs by their index, and renames the first of them."""
        outputs = self.graph.outputs
        kept = [outputs[index] for index in keep]
        names = list(names or ())
        if len(names) > len(kept) or len(set(names)) < len(names):
            raise Error(f"{names} are no distinct names for {len(kept)} outputs")
        self.graph.outputs = kept
        # Another value may hold the name: a dropped output, or one that is yet to be renamed.
        for name in names:
            holder = self.graph.tensors().get(name)
            if holder is not None and holder not in self.graph.inputs:
                holder.name = f"{name}_{holder._id}"
        for value, name in zip(kept, names, strict=False):
            value.name = name

    def find_node_input(self, node: Node, name: str | None = None, value: Any = None) -> int:
        """The last index at which the node reads a value, given as itself or by its name."""
        return _last_index(node.inputs, name, value, "inputs")

    def find_node_output(self, node: Node, name: str | None = None, value: Any = None) -> int:
        return _last_index(node.outputs, name, value, "outputs")

    def common_opt(self, return_onnx: bool = False) -> onnx.ModelProto | None:
        """Calls the registered functions, folds constants, and has shapes written from now on."""
        for fn in CustomOpSymbolicRegistry._OPTIMIZER:
            fn(self)
            self.cleanup()
        self.graph.fold_constants()
        self._value_info = True
        return self.cleanup(return_onnx)

    def resize_fix(self) -> int:
        """Each Resize by scales gets the height and width of the skip connection two steps on."""
        count = sum(resize_to_skip(node.graph, node) for node in self.graph.find("Resize"))
        self.cleanup()
        return count

    def adjustAddNode(self) -> int:
        """Moves each Add's constant to its second input."""
        return self._rewrite("move_constant_operand_second", self.graph.find("Add"))

    def decompose_instancenorms(self) -> int:
        return self._rewrite("decompose_instance_norm")

    def insert_groupnorm_plugin(self) -> int:
        return self._insert_norm_plugin("GroupNorm", "insert_group_norm_plugin")

    def insert_layernorm_plugin(self) -> int:
        return self._insert_norm_plugin("LayerNorm", "insert_layer_norm_plugin")

    # The steps for attention take `num_dynamic` and need none: they see who measures what.

    def fuse_kv(
        self, node_k: Node, node_v: Node, fused_kv_idx: int, heads: int, num_dynamic: int = 0
    ) -> Node:
        """Packs two projections into the MatMul that it gives."""
        return _attention.pack(node_k.graph, [node_k, node_v], heads, f"KV_{fused_kv_idx}")

    def fuse_qkv(
        self,
        node_q: Node,
        node_k: Node,
        node_v: Node,
        fused_qkv_idx: int,
        heads: int,
        num_dynamic: int = 0,
    ) -> Node:
        """Packs three projections into the MatMul that it gives."""
        nodes = [node_q, node_k, node_v]
        return _attention.pack(node_q.graph, nodes, heads, f"QKV_{fused_qkv_idx}")

    def insert_fmhca(
        self,
        node_q: Node,
        node_kv: Node,
        final_tranpose: Node,
        mhca_idx: int,
        heads: int,
        num_dynamic: int = 0,
    ) -> None:
        self._insert_between(node_q, node_kv, final_tranpose, mhca_idx, heads)

    def insert_fmha(
        self, node_qkv: Node, final_tranpose: Node, mha_idx: int, heads: int, num_dynamic: int = 0
    ) -> None:
        self._insert_between(node_qkv, node_qkv, final_tranpose, mha_idx, heads)

    def mha_mhca_detected(self, node: Node, mha: bool) -> Detection:
        """Whether the node projects the values of self-attention (`mha`) or cross-attention.

        Also gives the numbers of Shape nodes on Q and on V, the three projections, and the
        closing Transpose.
        """
        for site in _attention.find_sites(self.graph) if node.op == "MatMul" else ():
            if site.value is node and site.is_self == bool(mha) and site.is_unpacked:
                on_kv = sum(reader.op == "Shape" for reader in node.output.readers)
                on_q = on_kv + 1 if on_kv and not mha else on_kv
                return True, on_q, on_kv, site.query, site.key, site.value, site.last
        return False, 0, 0, None, None, None, None

    def fuse_kv_insert_fmhca(self, heads: int, mhca_index: int, sm: int) -> bool:
        """Rewrites the first cross-attention that the plugin takes on this GPU."""
        return self._insert_first(False, heads, mhca_index, sm)

    def fuse_qkv_insert_fmha(self, heads: int, mha_index: int) -> bool:
        """Rewrites the first self-attention that the plugin takes."""
        return self._insert_first(True, heads, mha_index, 0)

    def insert_fmhca_plugin(self, num_heads: int, sm: int) -> int:
        count = 0
        while self.fuse_kv_insert_fmhca(num_heads, count, sm):
            count += 1
        return count

    def insert_fmha_plugin(self, num_heads: int) -> int:
        count = 0
        while self.fuse_qkv_insert_fmha(num_heads, count):
            count += 1
        return count

    def _log(self, level: int, message: str) -> None:
        if level >= self.severity:
            print(f"[{'V' if level == self.VERBOSE else 'I'}] {message}")

    def _rewrite(self, rule: str, at: Sequence[Node] | None = None) -> int:
        ids = None if at is None else [node._id for node in at]
        count, refusals = self.graph._native.rewrite_for_tensorrt(rule, 0, ids)
        for refusal in refusals:
            self._log(self.INFO, refusal)
        self.cleanup()
        return count

    def _insert_norm_plugin(self, plugin: str, rule: str) -> int:
        count = self._rewrite(rule)
        for index, node in enumerate(self.graph.find(f"::{plugin}")):
            node.name = node.name or f"{plugin}N-{index}"
        if count:
            self._warn_of_limits(plugin, 0)
        return count

    def _insert_first(self, is_self: bool, heads: int, index: int, sm: int) -> bool:
        refusals = []
        for site in _attention.find_sites(self.graph.cleanup()):
            if site.is_self == is_self:
                done, reasons = self._insert_at(site, heads, index, sm)
                if done:
                    return True
                refusals += reasons
        for refusal in refusals:
            self._log(self.INFO, refusal)
        return False

    def _insert_between(self, query: Node, kv: Node, last: Node, index: int, heads: int) -> None:
        for site in _attention.find_sites(self.graph):
            if (site.query, site.key, site.value, site.last) == (query, kv, kv, last):
                for refusal in self._insert_at(site, heads, index, 0)[1]:
                    warnings.warn(refusal, stacklevel=3)
                return
        raise Error(f"there is no unmasked attention from {query} and {kv} to {last}")

    def _insert_at(
        self, site: _attention.Site, heads: int, index: int, sm: int
    ) -> tuple[bool, list[str]]:
        done, refusals = _attention.insert_plugin(self.graph, site, index, sm)
        if done and heads != site.heads:
            message = f"an attention block has {site.heads} heads and keeps them, not {heads}"
            warnings.warn(message, stacklevel=4)
        if done:
            self._warn_of_limits(site.plugin, sm)
        return done, refusals

    def _warn_of_limits(self, plugin: str, sm: int) -> None:
        for warning in self.graph._native.plugin_warnings(sm):
            if plugin in warning:
                warnings.warn(warning, stacklevel=4)


def _last_index(values: list[Value | None], name: str | None, value: Any, role: str) -> int:
    for index, item in reversed(list(enumerate(values))):
        if ("" if item is None else item.name) == name or (item is not None and item is value):
            return index
    raise ValueError(f"not found {name}({value}) in node.{role}")
