"""`onnxsmith.Session`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ._errors import Error
from ._native import session as native
from ._options import Model, Path, optional, to_count, to_path, to_paths, to_source

Settings: TypeAlias = Mapping[str, Any]
Provider: TypeAlias = str | tuple[str, Settings]


@dataclass(frozen=True)
class Port:
    """An input or an output of a model."""

    name: str
    type: str
    """As ONNX spells it: "tensor(float)", "seq(tensor(int64))"."""
    dtype: str
    """Of the elements, as NumPy spells it: "float32"."""
    shape: list[int | str | None] | None
    """A dynamic axis is its name, or None. The whole is None if no rank is declared."""


class Session:
    """A model, loaded in ONNX Runtime. Several threads may call it at once.

    Args:
        model: A path, a serialized model, or an `onnx.ModelProto`.
        provider: An execution provider ("cuda", "CUDAExecutionProvider"), or a list of them, best
            first. Each may be a pair of its name and its options.
        provider_options: The options of the first provider.
        threads: How many work on one operator. By default, one for each core.
        inter_op_threads: How many operators may run at once.
        custom_libraries: Shared libraries that register custom operators.
        optimize: Whether ONNX Runtime optimizes the graph as it loads.
        config: ONNX Runtime's session configuration entries.
        profile: Record a Chrome trace, in a file whose name starts so. See `end_profile`.
        quiet: Leave warnings in `warnings` alone.
    """

    def __init__(
        self,
        model: Model,
        provider: Provider | Sequence[Provider] = "cpu",
        *,
        provider_options: Settings | None = None,
        threads: int | None = None,
        inter_op_threads: int = 1,
        custom_libraries: Iterable[Path] | Path = (),
        optimize: bool = True,
        config: Settings | None = None,
        profile: Path | None = None,
        quiet: bool = False,
    ) -> None:
        options = session_options(provider, provider_options, threads, custom_libraries) | {
            "inter_op_threads": _thread_count(inter_op_threads, "inter_op_threads"),
            "optimize": bool(optimize),
            "config": _as_text(config, "config"),
            "profile": optional(to_path, profile),
        }
        self._native, self.warnings = native.load(to_source(model), options)
        ports = self._native.inputs()
        self.inputs = [Port(*port[:4]) for port in ports if not port[4]]
        self.initializers = [Port(*port[:4]) for port in ports if port[4]]
        """Those that a call may override, by name."""
        self.outputs = [Port(*port[:4]) for port in self._native.outputs()]
        self.graph_name = self._native.graph_name()
        self.model_version = self._native.model_version()
        for warning in [] if quiet else self.warnings:
            warnings.warn(warning, stacklevel=2)

    def __call__(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        """All outputs, for inputs by position, by keyword, or in one dict.

        If an input is a torch tensor, so are the outputs, on the same device. They have no
        gradients. Contiguous inputs are read in place, and outputs are not copied either.
        """
        return self._native.call(args, kwargs, None, False)

    def run(self, output_names: Sequence[str] | None, feeds: Mapping[str, Any]) -> list[Any]:
        """The named outputs, or all, as `onnxruntime.InferenceSession.run` gives them."""
        names = [output_names] if isinstance(output_names, str) else output_names
        return self._native.call((), feeds if type(feeds) is dict else dict(feeds), names, False)

    def get_inputs(self) -> list[Port]:
        return list(self.inputs)

    def get_outputs(self) -> list[Port]:
        return list(self.outputs)

    def end_profile(self) -> str:
        """Stops recording, and gives the path of the trace."""
        if not (path := self._native.end_profile()):
            raise Error("the session is not recording: make it with profile='prefix'")
        return path


def available_providers() -> list[str]:
    """Those of the installed ONNX Runtime, best first."""
    return native.available_providers()


def session_options(
    provider: Provider | Sequence[Provider],
    provider_options: Settings | None,
    threads: int | None,
    custom_libraries: Iterable[Path] | Path = (),
) -> dict[str, Any]:
    """For the native library, with defaults for the rest."""
    providers = _providers(provider)
    first = providers[0][0].split(",")[0]
    settings = dict(providers)
    settings[first] = settings.get(first, {}) | _as_text(provider_options, "provider_options")
    return {
        "provider": ",".join(name for name, _ in providers),
        "provider_options": settings,
        "threads": 0 if threads is None else _thread_count(threads, "threads"),
        "custom_libraries": to_paths(custom_libraries),
        "inter_op_threads": 1,
        "optimize": True,
        "config": {},
        "profile": None,
        "shares_cores": False,
    }


def _providers(provider: Any) -> list[tuple[str, dict[str, str]]]:
    def is_pair(item: Any) -> bool:
        return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[1], Mapping)

    listed = isinstance(provider, list | tuple) and not is_pair(provider)
    pairs = [
        item if is_pair(item) else (item, None) for item in (provider if listed else [provider])
    ]
    if not pairs or not all(isinstance(name, str) for name, _ in pairs):
        raise Error(f"provider must be a name, a (name, options) pair or a list, not {provider!r}")
    return [(name, _as_text(settings, "a provider's options")) for name, settings in pairs]


def _as_text(settings: Settings | None, label: str) -> dict[str, str]:
    if not isinstance(settings, Mapping | None):
        raise Error(f"{label} must be a dict, not {settings!r:.60}")
    return {
        str(key): str(int(value) if isinstance(value, bool) else value)
        for key, value in (settings or {}).items()
    }


def _thread_count(count: int, label: str) -> int:
    return to_count(count, label, 10)
