"""Fits, files and the server."""

import functools
import shutil
import subprocess
import sys

import fedshrink as fs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from fedshrink.tables.files import Columns, Request, read_table


@functools.lru_cache(maxsize=1)
def table(groups, columns, most=9):
    rng = np.random.default_rng(1)
    owners = rng.permutation(np.repeat(np.arange(groups), rng.integers(1, most + 1, groups)))
    values = rng.normal(size=(groups, columns))[owners] + rng.normal(size=(len(owners), columns))
    return pd.DataFrame(values, columns=[f"x{i}" for i in range(columns)]).assign(group=owners)


def with_structure(frame):
    rng, owners = np.random.default_rng(0), frame.group.to_numpy()
    first, second = rng.normal(size=(2, owners.max() + 1))[:, owners]
    parents = rng.integers(2000, size=owners.max() + 1)[owners]
    values = frame.x0 + 0.5 * first + rng.normal(size=2000)[parents]
    return frame.assign(x0=values, first=first, second=second, parent=parents)


@pytest.mark.parametrize("name", ["lme4", "auto", "reml"])
@pytest.mark.parametrize("model", ["plain", "structured"])
def test_against_lme4(timed, tmp_path, model, name):
    frame, group, terms, roles = table(100_000, 1), "fit 100,000 groups of 1 column", "1", {}
    if model == "structured":
        frame, group = with_structure(frame), f"{group}, with 2 covariates and 2,000 parents"
        terms, roles = (
            "first + second + (1 | parent)",
            {"covariates": ["first", "second"], "parent": "parent"},
        )
    if name != "lme4":
        return timed(group, name, lambda: fs.fit(frame, "group", estimator=name, **roles))
    if not shutil.which("Rscript"):
        pytest.skip("needs R with lme4")
    frame.to_csv(tmp_path / "t.csv", index=False)
    # R stays up with the table read, and fits it once for each line that it is sent.
    program = """
        library(lme4); t <- read.csv("t.csv"); t$group <- factor(t$group); input <- file("stdin", "r")
        while (length(readLines(input, 1))) {
            writeLines(format(nrow(coef(lmer(x0 ~ TERMS + (1 | group), t))$group))); flush(stdout())
        }"""
    (tmp_path / "fit.R").write_text(program.replace("TERMS", terms))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["Rscript", "fit.R"], cwd=tmp_path, **pipes) as r:

        def fit():
            print(file=r.stdin, flush=True)
            assert float(r.stdout.readline()) == 100_000

        return timed(group, name, fit)


@pytest.mark.parametrize("name", ["pandas group-by", "fit", "fit, bits=3"])
@pytest.mark.parametrize("groups", [300, 100_000, 300_000])
def test_against_pandas(timed, groups, name):
    frame = table(groups, 8)
    functions = {
        "pandas group-by": lambda: frame.groupby("group").agg(["mean", "var", "count"]),
        "fit": lambda: fs.fit(frame, "group"),
        "fit, bits=3": lambda: fs.fit(frame, "group", bits=3, seed=1),
    }
    timed(f"{groups:,} groups of 8 columns", name, functions[name])


@pytest.mark.parametrize("bits", [None, 3])
def test_wide(timed, bits):
    frame = table(50, 100_000, most=3)
    timed("50 groups of 100,000 columns", f"bits={bits}", lambda: fs.fit(frame, "group", bits=bits, seed=1))


@pytest.mark.parametrize("clients", [100_000, 1_000_000])
def test_combine(timed, clients):
    plan = fs.Plan.from_scale([f"x{i}" for i in range(8)], 0, 1.5, seed=1, clients=clients)
    messages = plan.encode_all(table(clients, 8, most=3), by="group")
    size = f"{sum(map(len, messages.values())) / clients:.1f} bytes a message"
    timed(
        "combine 8 columns, for each client",
        f"{clients:,} clients",
        lambda: plan.combine(messages),
        items=clients,
        note=lambda _: size,
    )


@pytest.fixture(scope="module", params=["numbers", "quoted text", "accented text"])
def ids(request):
    return request.param


@pytest.fixture(scope="module")
def ten_million_rows(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("bench") / "t.csv"
    frame = table(100_000, 4, most=199).round(3)
    if ids != "numbers":
        frame["group"] = ("school " if ids == "quoted text" else "école ") + frame.group.astype(str)
    pyarrow.csv.write_csv(pa.table(frame), path)
    yield str(path)
    path.unlink()


@pytest.mark.parametrize("name", ["pandas read_csv", "reading", "the whole command"])
def test_ten_million_rows(timed, ten_million_rows, ids, name):
    command = [sys.executable, "-m", "fedshrink", "estimate", ten_million_rows, "--by", "group"]
    functions = {
        "pandas read_csv": lambda: pd.read_csv(ten_million_rows),
        "reading": lambda: read_table(ten_million_rows, Request({"by": Columns("ids", ["group"])})),
        "the whole command": lambda: subprocess.run(command, check=True, capture_output=True),
    }
    timed(f"a CSV of 10 million rows and 4 columns, with ids as {ids}", name, functions[name])
