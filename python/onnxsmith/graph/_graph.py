from __future__ import annotations

import fnmatch
from collections import Counter
from collections.abc import Iterable, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from .. import _native
from .._errors import Error
from .._options import Model, Path, optional, optional_count, to_count, to_path, to_source
from . import _arguments, _attributes, _node, _rules, _value
from ._arrays import to_dtype_code, to_shape, to_tensor
from ._handles import Handle, Handles, to_name
from ._live_list import LiveList, read_only

if TYPE_CHECKING:
    import onnx


class Graph(Handle):
    """An ONNX model's graph, or a subgraph. It stays sorted, and its types follow each edit.

    An edit that would leave a cycle or a missing input raises `Error`, and changes nothing.
    """

    __slots__ = ()

    def __init__(self, opset: int = 18) -> None:
        """An empty graph. `load` reads one."""
        workspace = _native.Workspace.empty(to_count(opset, "opset", 31))
        Handles(workspace).attach(self, workspace.main_graph())

    # Finding

    @property
    def name(self) -> str:
        return self._native.graph_name(self._id)

    @name.setter
    def name(self, name: str) -> None:
        self._native.rename_graph(self._id, to_name(name))

    @property
    def opset(self) -> int:
        """The version of ONNX's own operators."""
        return self._native.opset(self._id)

    @property
    def metadata(self) -> MutableMapping[str, str]:
        """The model's `metadata_props`. Changing them changes the model."""
        return _attributes.Metadata(self._native)

    @property
    def nodes(self) -> list[_node.Node]:
        """In the order in which they run, without those of subgraphs."""
        nodes = self._handles.all(_node.Node, self._native.nodes(self._id))
        return read_only(nodes, "use graph.op and graph.remove")

    @property
    def inputs(self) -> list[_value.Value]:
        """Without weights that may be overridden."""
        values = self._handles.all(_value.Value, self._native.graph_inputs(self._id))
        return read_only(values, "use add_input, and cleanup(remove_unused_graph_inputs=True)")

    @property
    def outputs(self) -> list[_value.Value]:
        """Changing the list changes the model."""
        return LiveList(
            lambda: self._handles.all(_value.Value, self._native.graph_outputs(self._id)),
            self._set_outputs,
        )

    @outputs.setter
    def outputs(self, values: Iterable[_value.Value]) -> None:
        self._set_outputs(list(values))

    @property
    def output_names(self) -> list[str]:
        """Those of their values, unless one is also an input, a constant or another output."""
        return read_only(self._native.output_names(self._id), "rename the outputs' values")

    def tensors(self) -> dict[str, _value.Value]:
        """The inputs, and all that the nodes read and give, by name."""
        values = self._handles.all(_value.Value, self._native.values(self._id))
        return {name: value for value in values if (name := value.name)}

    def value(self, name: str) -> _value.Value:
        """Looks in subgraphs too. Raises, with the nearest names, if there is none."""
        return self._handles.get(_value.Value, self._native.find_value(self._id, to_name(name)))

    def node(self, name: str) -> _node.Node:
        """Looks in subgraphs too. Raises, with the nearest names, if there is none."""
        return self._handles.get(_node.Node, self._native.find_node(self._id, to_name(name)))

    def find(self, *ops: str, name: str | None = None) -> list[_node.Node]:
        """The nodes of any of these operators whose name fits a pattern such as "/layer1/*".

        They are in order, with those of subgraphs.
        """
        ids = self._native.find_nodes(self._id, [to_name(op) for op in ops])
        return [
            node
            for node in self._handles.all(_node.Node, ids)
            if name is None or node.name == name or fnmatch.fnmatchcase(node.name, name)
        ]

    # Inserting

    @overload
    def op(
        self, op: str, /, *inputs: Any, outputs: Literal[1] = 1, **attributes: Any
    ) -> _value.Value: ...
    @overload
    def op(self, op: str, /, *inputs: Any, outputs: int, **attributes: Any) -> Any: ...
    def op(
        self,
        op: str,
        /,
        *inputs: Any,
        outputs: int = 1,
        name: str = "",
        version: int | None = None,
        **attributes: Any,
    ) -> Any:
        """Writes one node, and gives its output, or a list if it has several.

        Args:
            op: One of ONNX's operators, `"domain::Name"`, or `"::Name"` for a plugin without one.
            inputs: Values, None, arrays, or plain numbers and lists of them, which take the type
                that their place demands. A list of sizes may hold values.
            outputs: How many the node has.
            name: The node's.
            version: That of the domain, unless it is ONNX's own.
            attributes: Integers, floats, strings, lists of one of those, data types or arrays.
        """
        id = self._native.add_node(
            self._id,
            to_name(op),
            [_arguments.to_operand(self, item) for item in inputs],
            [(key, _arguments.to_attribute(x)) for key, x in attributes.items() if x is not None],
            to_count(outputs, "outputs"),
            optional_count(version, "version", 63),
            to_name(name),
        )
        node = self._handles.get(_node.Node, id)
        return node.output if outputs == 1 else list(node.outputs)

    def constant(self, array: Any, name: str | None = None) -> _value.Value:
        """A copy of a NumPy array or a torch tensor."""
        id = self._native.add_constant(to_tensor(array), optional(to_name, name))
        return self._handles.get(_value.Value, id)

    def add_input(
        self, name: str, dtype: Any, shape: Sequence[int | str | None] | None
    ) -> _value.Value:
        """Axes of the same name have the same size, in all inputs."""
        id = self._native.add_input(self._id, to_name(name), to_dtype_code(dtype), to_shape(shape))
        return self._handles.get(_value.Value, id)

    def add_output(self, value: _value.Value | str, name: str | None = None) -> None:
        port = optional(to_name, name)
        self._native.add_output(self._id, self._value_id(value), port)

    # Replacing and removing

    def replace(self, old: _value.Value | _node.Node | str, new: Any) -> None:
        """Makes all readers of `old` read `new`, but for those that compute `new`.

        So `replace(y, op("Relu", y))` inserts a node after `y`. The model's outputs keep their
        names. A node stands for its first output, and an array for a constant.
        """
        old_id = self._value_id(old)
        if not isinstance(new, _value.Value | _node.Node | str):
            new = self.constant(new)
        self._native.replace(old_id, self._value_id(new))

    def remove(self, node: _node.Node | str, *, bypass: bool = False) -> None:
        """Removes a node whose results nothing reads.

        With `bypass`, the readers of its first output get its first input.
        """
        node = self.node(node) if isinstance(node, str) else node
        id = self._handles.id_of(_node.Node, node)
        if bypass:
            others = [value for value in node.outputs if value not in (None, node.output)]
            if any(value and (value.readers or value.is_output) for value in others):
                raise Error(f"{node} cannot be bypassed, as more than its first output is read")
            if not node.inputs or node.inputs[0] is None:
                raise Error(f"{node} cannot be bypassed, as it has no first input")
            self.replace(node, node.inputs[0])
        self._native.remove(id)

    def cleanup(self, *, remove_unused_graph_inputs: bool = False) -> Graph:
        """Removes the model's nodes and weights that no output needs."""
        self._native.clean_up(bool(remove_unused_graph_inputs))
        return self

    def toposort(self) -> Graph:
        """For scripts that expect it: a graph is always sorted."""
        return self

    def apply(
        self, *rules: _rules.RuleFunction | str, at: Iterable[_node.Node] | None = None
    ) -> _rules.Applied:
        """Cleans up, and rewrites the model until none of these rules matches.

        Like the other edits, this is not verified. If a rule raises, nothing has changed.

        Args:
            rules: Your own, or names from `onnxsmith.list_rules`.
            at: The only nodes at which to try them.
        """
        ids = None if at is None else [self._handles.id_of(_node.Node, node) for node in at]
        steps, refusals = self._native.apply(list(rules), ids)
        self.cleanup()
        refused = [(self._handles.get(_node.Node, id), reason) for id, reason in refusals]
        return _rules.Applied(dict(Counter(steps)), [x for x in refused if not x[0].removed])

    def fold_constants(self) -> Graph:
        """Computes what depends on no input, unless that would bloat the file."""
        self.apply("lift_constant", "fold_inferred", "fold_constants")
        return self

    # Saving

    def save(
        self,
        path: Path,
        *,
        external_data: bool | None = None,
        value_info: bool | None = None,
        check: bool = True,
    ) -> None:
        """Writes the model whole or not at all. The path may be the one that it came from.

        Args:
            path: Where to write.
            external_data: Whether weights go to `<path>.data`. By default only above 2 GB.
            value_info: Whether the types of inner values are written. By default as in the source.
            check: Whether to refuse a node that the edits have made invalid.
        """
        self._native.save(
            to_path(path), optional(bool, external_data), bool(check), optional(bool, value_info)
        )

    def to_bytes(self, *, value_info: bool | None = None, check: bool = True) -> bytes:
        """The content of the file that `save` would write, up to 2 GB."""
        return self._native.serialize(bool(check), optional(bool, value_info))

    def to_onnx(self, *, value_info: bool | None = None, check: bool = True) -> onnx.ModelProto:
        try:
            import onnx
        except ModuleNotFoundError:
            raise Error("a ModelProto needs the onnx package: pip install onnx") from None
        return onnx.load_model_from_string(self.to_bytes(value_info=value_info, check=check))

    def __bytes__(self) -> bytes:
        return self.to_bytes()

    def _value_id(self, value: _value.Value | _node.Node | str) -> int:
        if isinstance(value, str):
            value = self.value(value)
        elif isinstance(value, _node.Node):
            value = value.output
        return self._handles.id_of(_value.Value, value)

    def _set_outputs(self, values: list[_value.Value]) -> None:
        self._native.set_outputs(self._id, [self._value_id(value) for value in values])

    def _describe(self) -> str:
        return f"{self.name!r} with {len(self._native.nodes(self._id))} nodes"


def load(model: Model, *, freeze_initializers: bool = False, mmap: bool = False) -> Graph:
    """Reads a model for surgery. The source stays as it is.

    Args:
        model: A path, a serialized model, or an `onnx.ModelProto`.
        freeze_initializers: Treat initializers that are also inputs as constants.
        mmap: Leave the weights in their files, which takes no time or memory. No other program
            may then write to those files while the graph lives.
    """
    return graph_of(_native.Workspace.open(to_source(model), bool(mmap), bool(freeze_initializers)))


def graph_of(workspace: _native.Workspace) -> Graph:
    return Handles(workspace).get(Graph, workspace.main_graph())
