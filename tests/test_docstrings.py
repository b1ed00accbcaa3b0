"""Every public function, class, method and property has a docstring that names its parameters."""

import dataclasses
import enum
import functools
import importlib
import inspect
import re

import pytest

PACKAGES = ["fedshrink"] + [
    f"fedshrink.{name}" for name in ("constraints", "population", "federated", "federated.flower")
]
PROPERTIES = property | functools.cached_property


def exported(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from exported(value)
        elif inspect.isclass(value) or inspect.isroutine(value):
            yield value, f"{module.__name__}.{name}"


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]


def class_entry(kind):
    """Its docstring, which may not be inherited or generated, and its constructor's parameters."""
    text = kind.__doc__ or ""
    if text.startswith(f"{kind.__name__}("):
        text = ""
    constructors = [each for each in (kind.__init__, kind.__new__) if inspect.isfunction(each)]
    if issubclass(kind, enum.Enum) or not constructors:
        return text, []
    names = [name for name in parameters(constructors[0]) if not name.startswith("_")]
    return text and text + (constructors[0].__doc__ or ""), names


def member_entries(kind):
    """The public methods and properties, with inherited ones. An override may rely on its base's text."""
    bases = [base for base in kind.__mro__ if base.__module__.startswith(("fedshrink", __name__))]
    for name in {name for base in bases for name in vars(base) if not name.startswith("_")}:
        versions = [
            each
            for base in bases
            if isinstance(each := vars(base).get(name), PROPERTIES) or inspect.isroutine(each)
        ]
        # A named tuple's fields are descriptors, and the class describes them.
        if versions and name not in getattr(kind, "_fields", ()):
            text = next((each.__doc__ for each in versions if each.__doc__), "")
            yield name, text, [] if isinstance(versions[0], PROPERTIES) else parameters(getattr(kind, name))


def faults(value):
    if inspect.isclass(value):
        entries = [(value.__name__, *class_entry(value)), *member_entries(value)]
    else:
        entries = [(value.__name__, value.__doc__, parameters(value))]
    for name, text, names in entries:
        if not text:
            yield f"{name} has no docstring"
        else:
            prose = text.partition(">>>")[0]
            yield from (f"{name} omits {each}" for each in names if not re.search(rf"\b{each}\b", prose))


PUBLIC = {value: name for package in PACKAGES for value, name in exported(importlib.import_module(package))}


@pytest.mark.parametrize("value", PUBLIC, ids=PUBLIC.values())
def test_docstrings_name_every_parameter(value):
    assert not sorted(faults(value))


def test_the_walk_reaches_the_subpackages():
    assert {"fedshrink.bounds.fano", "fedshrink.federated.flower.run_round"} <= set(PUBLIC.values())


def test_planted_omissions_are_found():
    class Base:
        def inherited(self): ...

        def overridden(self, rate):
            """Names the rate."""

    @dataclasses.dataclass
    class Planted(Base):
        size: int

        @functools.cached_property
        def cached(self): ...

        @classmethod
        def make(cls, bit):
            """Names only bits."""

        def overridden(self, rate): ...

    assert sorted(faults(Planted)) == [
        "Planted has no docstring",
        "cached has no docstring",
        "inherited has no docstring",
        "make omits bit",
    ]
