"""What the installed package promises to type checkers and to `help`."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import onnxsmith
from onnxsmith import _native

PACKAGE = Path(onnxsmith.__file__).parent


def public(names):
    return {name for name in names if not name.startswith("_")}


def declared(stubs):
    """The names of functions and classes, and those of methods as "Class.method"."""
    names = set()
    for item in (item for stub in stubs for item in ast.parse(stub.read_text()).body):
        if isinstance(item, ast.FunctionDef | ast.ClassDef):
            names.add(item.name)
        if isinstance(item, ast.ClassDef):
            methods = (method.name for method in item.body if isinstance(method, ast.FunctionDef))
            names |= {f"{item.name}.{name}" for name in public(methods)}
    return names


def defined(module):
    names = public(vars(module))
    classes = inspect.getmembers(module, inspect.isclass)
    return names | {f"{name}.{member}" for name, kind in classes for member in public(vars(kind))}


def test_the_stubs_are_installed_and_complete():
    assert (PACKAGE / "py.typed").is_file()
    session = PACKAGE / "_native" / "session.pyi"
    assert declared(set(session.parent.glob("*.pyi")) - {session}) == defined(_native) - {"session"}
    assert declared([session]) == defined(_native.session)


@pytest.mark.parametrize(
    "name", ["export", "optimize", "verify", "quantize", "bench", "inspect", "edit", "Session"]
)
def test_help_gives_every_argument(name):
    function = getattr(onnxsmith, name)
    section = inspect.getdoc(function).partition("Args:\n")[2].partition("\n\n")[0]
    described = re.findall(r"^    (\w+): ", section, re.MULTILINE)
    assert described == list(inspect.signature(function).parameters)
