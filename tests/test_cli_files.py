"""`fedshrink estimate` on files as people save them."""

import io
import os
import subprocess
import sys

import fedshrink as fs
import numpy as np
import pandas as pd
import pytest
from fedshrink import plot
from fedshrink.cli import main

CLEAN = """\
school,score,size
École,1.5,1200
École,-2.25,30
007,,41
007,4,52
7,5.5,63
7,7,74
NA,3,85
NA,9,96
"""
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def estimate(tmp_path, capsys):
    def run(content, *options):
        (tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
        status = main(
            ["estimate", str(tmp_path / "in"), "--by", "school", "-o", str(tmp_path / "out.csv"), *options]
        )
        run.printed = capsys.readouterr()
        if status:
            return run.printed.err
        return pd.read_csv(tmp_path / "out.csv", dtype={"group": str}, keep_default_na=False)

    return run


def clean_table():
    return pd.read_csv(io.StringIO(CLEAN), dtype={"school": str}, keep_default_na=False, na_values=[""])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        CLEAN.replace(",", "\t"),
        SEMICOLONS.replace(";", "\t"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "Scores, by school\n\n" + CLEAN,
        "sep=;\nschool report;;\n;;\n" + SEMICOLONS,
        CLEAN.replace("\n007,4", "\n\n,,\n  \n007,4") + ",,\n",
        CLEAN.replace("school,", " School ,"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n").replace("size,", "size"),
        CLEAN.replace("-2.25", "(2.25)"),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("1200", '"1,200"'),
        SEMICOLONS.replace("1200", "1.200"),
        SEMICOLONS.replace("1200", "1\N{NO-BREAK SPACE}200,0"),
        *(
            CLEAN.replace("007,,", f"007,{word},")
            for word in ("NA", "n/a", "#N/A", "NaN", "NULL", " none ", "-", ".")
        ),
        clean_table().to_csv(),
        clean_table().to_parquet(),
    ],
    ids=lambda content: ascii(content[:30]),
)
def test_a_saved_form_gives_the_clean_result(estimate, content):
    result, expected = estimate(content), fs.fit(clean_table(), by="school").table()
    assert list(result.columns) == list(expected.columns)
    for column in ("group", "column", "n", "estimate", "low"):
        assert result[column].tolist() == expected[column].tolist()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("5.5", "5.5 kg"), "line 6, column 'score': '5.5 kg' is not a number"),
        ("Title\n\n" + CLEAN.replace("\n7,5.5", "\n\n7,<5"), "line 9, column 'score': '<5' is not a number"),
        (CLEAN + "a,1,2\n" * 30_000 + "a,x,2\n", "line 30010, column 'score': 'x'"),
        (CLEAN.replace("5.5", "inf"), "line 6, column 'score': the number is infinite"),
        (CLEAN.replace("\n7,7,", "\n,7,"), "line 7, column 'school': the group id is missing"),
        (CLEAN.replace("9,96", "9,96,1"), "line 9 has 4 cells where the header has 3"),
        (CLEAN.replace("7,7,74", "7,7"), "line 7 has 2 cells"),
        (CLEAN.replace("63", '"63'), "never closed"),
        (CLEAN + "Total,27.75,1641\n", "line 10, column 'school': 'Total' seems to sum up"),
        ("school;size\na;1.200\na;30\n", "may mark decimals or thousands; say which with --decimal"),
        (CLEAN.replace("size", "score"), "columns 2 and 3 are both named 'score'"),
        (CLEAN.replace("school", "place"), "no column 'school'; the columns are 'place', 'score', 'size'"),
        ("school,score\n", "no rows"),
        ("", "empty"),
        (b"PK\x03\x04", "workbook"),
        (clean_table().to_parquet()[:-20], "Parquet"),
    ],
    ids=lambda value: ascii(value[-30:]),
)
def test_a_fault_is_named_and_nothing_is_written(estimate, tmp_path, content, words):
    assert words in estimate(content)
    assert [file.name for file in tmp_path.iterdir()] == ["in"]


def test_decimal_settles_an_open_case(estimate):
    assert estimate("school;size\na;1.200\na;30\n", "--decimal", ",").local[0] == 615
    assert estimate("school;size\na;1.200\na;30\n", "--decimal", ".").local[0] == 15.6


def test_a_late_fraction_is_not_rounded(estimate):
    assert estimate("school,x\n" + "a,1\n" * 30_000 + "b,2.5\n").local.tolist() == [1, 2.5]


def test_columns_left_out_are_named(estimate):
    result = estimate(clean_table().assign(day="2024-01-02", blank=np.nan).to_csv(index=False))
    assert set(result.column) == {"score", "size"}
    assert "'day', 'blank'" in estimate.printed.out


def test_formulas_and_control_codes_stay_text(estimate):
    result = estimate(
        "school,=x\n" + "".join(f"{name},1\n{name},2\n" for name in ("=1+1", "@a", "-b", "-3", "\x1b[2J"))
    )
    assert result.group.tolist() == ["'=1+1", "'@a", "'-b", "-3", "\x1b[2J"]
    assert set(result.column) == {"'=x"}
    assert "\x1b" not in estimate.printed.out


def test_standard_errors_in_a_column(estimate):
    result = estimate("school,effect,SE\na,5,0\nb,6,1\nc,7,1\nd,9,2\n", "--se", "se")
    assert (
        result.estimate.tolist()
        == fs.fit(fs.Summaries.from_means([5, 6, 7, 9], se=[0, 1, 1, 2])).estimate.ravel().tolist()
    )


def test_the_input_is_never_overwritten(estimate, tmp_path):
    (tmp_path / "in").touch()
    os.link(tmp_path / "in", tmp_path / "out.csv")
    assert "is also an input" in estimate(CLEAN)
    assert (tmp_path / "in").read_bytes() == CLEAN.encode()


def test_a_failed_write_leaves_the_old_output(estimate, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr("pyarrow.csv.write_csv", full_disk)
    assert "out.csv: No space left" in estimate(CLEAN)
    assert (tmp_path / "out.csv").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_standard_input_to_standard_output():
    command = [sys.executable, "-m", "fedshrink", "estimate", "-", "--by", "school", "--bits", "3", "-o", "-"]
    done = subprocess.run(command, input=SEMICOLONS.encode(), capture_output=True, check=True)
    assert len(pd.read_csv(io.BytesIO(done.stdout))) == 8
    assert b"framing" in done.stderr


def test_check_and_plot(estimate, examples, tmp_path):
    estimate(
        (examples / "ames.csv").read_text().replace("group,Sale_Price", r"school,$\bad$"),
        "--check",
        "--plot",
        str(tmp_path / "p.png"),
    )
    assert "Held-out error" in estimate.printed.out
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_the_plot_shows_the_estimates(flights):
    result = fs.fit(flights, by="group")
    drawn = plot.estimates(result).axes[3].lines[0].get_xydata()
    assert np.array_equal(drawn, np.column_stack([result.local[:, 3], result.estimate[:, 3]]))
