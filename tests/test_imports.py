"""Imports point one way, and a client that holds a NumPy array loads no more than it needs."""

import ast
import subprocess
import sys
from pathlib import Path

import fedshrink as fs
import pytest

SOURCE = Path(fs.__file__).parent
GOLDEN = Path(__file__).parent / "data" / "format1"

# A package may import those that it names here, and whatever they may import.
BELOW = {
    "__main__": ["cli"],
    "cli": ["plot"],
    "plot": ["_api", "simulation"],
    "_api": ["federated"],
    "federated": ["population"],
    "population": ["formats", "tables"],
    "formats": ["structure", "channel"],
    "structure": ["model"],
    "model": ["summaries"],
    "tables": ["summaries"],
    "summaries": ["_base"],
    "simulation": ["protocols"],
    "protocols": ["bounds"],
    "bounds": ["regret", "reference"],
    "regret": ["estimators"],
    "reference": ["_base"],
    "estimators": ["constraints", "channel"],
    "constraints": ["_base"],
    "channel": ["_base"],
    "_base": [],
}
ONLY_USER = {"pyarrow": "tables", "narwhals": "tables", "fedshrink._core": "channel"}
UNKNOWN_TO_THE_MODEL = ("json", "fedshrink._base.text", "fedshrink._base.files")


def reachable(package):
    return {package}.union(*map(reachable, BELOW[package]))


def imported_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


def breaks_a_rule(package, name):
    if name.startswith(".") or (package in ("model", "summaries") and name.startswith(UNKNOWN_TO_THE_MODEL)):
        return True
    for library, user in ONLY_USER.items():
        if name.startswith(library):
            return package != user
    root, *path = name.split(".")
    if root != "fedshrink" or not path or path[0] in (package, "__version__"):
        return False
    return path[0] not in reachable(package) or any(part.startswith("_") for part in path[1:])


def test_every_import_follows_the_layout():
    faults = [
        (str(file.relative_to(SOURCE)), name)
        for file in SOURCE.rglob("*.py")
        if file != SOURCE / "__init__.py"
        for name in imported_names(file.read_text(encoding="utf-8"))
        if breaks_a_rule(file.relative_to(SOURCE).parts[0].removesuffix(".py"), name)
    ]
    assert not faults


@pytest.mark.parametrize(
    ("package", "line"),
    [
        ("model", "from fedshrink.tables import Summaries"),
        ("model", "import json"),
        ("federated", "from fedshrink.model._noise import Noise"),
        ("population", "def f():\n    import pyarrow"),
        ("formats", "from fedshrink import _core"),
    ],
)
def test_a_planted_import_is_caught(package, line):
    assert all(breaks_a_rule(package, name) for name in imported_names(line))


def test_a_client_with_an_array_loads_no_dataframe_library_and_no_scipy():
    client = f"""
import sys, pathlib, numpy as np, fedshrink as fs
golden, records = pathlib.Path({str(GOLDEN)!r}), np.arange(12.0).reshape(3, 4)
assert fs.Plan.from_json((golden / "plan.json").read_text()).encode(records, "a")
result = fs.Population.from_json((golden / "population.json").read_text()).personalize(records)
assert np.isfinite([result.estimate, result.se]).all()
print(sorted({{"narwhals", "pandas", "pyarrow", "scipy"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", client], text=True).strip() == "[]"
