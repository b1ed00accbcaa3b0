"""Other formats, encodings and layouts of one table, and the options that name its columns."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from fedshrink.cli import main
from fedshrink.tables.files import Columns, Request, read_table

DATA = {"g": ["007", "007", "7", "7", "Zürich", "Zürich"], "x": [1.5, 5.0, 3.125, 7.0, 4.0, 8.0]}
FRAME = pd.DataFrame(DATA)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
ROWS = [list(DATA), *map(list, zip(*DATA.values(), strict=True))]


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(command, *more, status=0):
        assert main([*command.split(), *more]) == status
        return "".join(capsys.readouterr())

    return run


def read(content, by="g", more=None, **options):
    Path("in").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table("in", Request({"by": Columns("ids", [by]), **(more or {})}, **options))


def saved(write, **options):
    write(file := io.BytesIO(), **options)
    return file.getvalue()


def zipped(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("t.csv", CSV)


def workbook(merge=None, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    return saved(book.save)


FORMS = {
    "gz": lambda: gzip.compress(CSV.encode()),
    "bz2": lambda: bz2.compress(CSV.encode()),
    "xz": lambda: lzma.compress(CSV.encode()),
    "zst": lambda: pa.compress(CSV.encode(), "zstd", asbytes=True),
    "zip": lambda: saved(zipped),
    "xlsx": lambda: saved(FRAME.to_excel, engine="xlsxwriter"),
    "ods": lambda: saved(FRAME.to_excel, engine="odf"),
    "titled sheet": lambda: workbook("A4:A5", t=[["Report"], [], *ROWS, [], ["Source: a survey"]]),
    "sheet of notes": lambda: workbook(notes=[["Read me"]], t=ROWS),
    "feather": lambda: saved(FRAME.to_feather),
    "json": lambda: FRAME.to_json(orient="records", indent=1),
    "jsonl": lambda: FRAME.to_json(orient="records", lines=True),
    "empty Parquet column": lambda: FRAME.assign(blank=None).to_parquet(),
    "write.table": lambda: FRAME.to_csv(sep="\t", index_label=False),
    "write.table with spaces": lambda: FRAME.to_csv(sep=" ", index_label=False, quoting=2),
    "second header": lambda: CSV.replace("x\n", "x\nGroup,Mean score\n"),
    "units": lambda: CSV.replace("x\n", "x\n-,-\n"),
    "percent": lambda: FRAME.assign(x=FRAME.x.map("{}%".format)).to_csv(),
    "currency": lambda: FRAME.assign(x=FRAME.x.map("${}".format)).to_csv(),
    "labels": lambda: FRAME.assign(rownames=[9, 4, 2, 7, 1, 3], k=range(1, 7)).to_csv(),
    "a name in the data": lambda: FRAME.assign(exam="g").to_csv(),
    "PAR1": lambda: FRAME.assign(PAR1="a")[["PAR1", "g", "x"]].to_csv(index=False),
    "long cell": lambda: FRAME.assign(note=["a" * 9_000_000, *"bcdef"]).to_csv(),
    "cell of two lines": lambda: FRAME.assign(note="High St\nLeeds, UK, Europe").to_csv(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_table(form):
    assert read(FORMS[form]()).table.to_pydict() == DATA


def test_a_folder_keeps_its_ids_as_typed():
    FRAME.to_parquet("parts", partition_cols=["g"])
    assert read_table("parts", Request({"by": Columns("ids", ["g"])})).table.to_pydict() == DATA


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CSV.encode("cp850"), "--encoding"),
        ('g,x,note\na,1,ok\na,5,"\nb,3,ok\nc,8,"\nd,6,ok\n', "lines 3 to 5"),
        ('g,note,x\na,ok,1\nb,"big,3\nd,"small,6\nd,ok,2\n', "lines 3 to 4"),
        (CSV + "Average,4.8\n", "line 8, column 'g': 'Average'"),
        ('"","id","x"\n"1","g",2\n"2","b",3\n', "the columns are 'id', 'x'"),
        ("g,x\na,5%\nb,0.07\n", "line 3, column 'x': '0.07' is not in %"),
        ('{"g": "a", "x": 1}\n\n{"g": "a", "x": "low"}', "line 3, column 'x'"),
        (workbook(a=ROWS, b=ROWS), "choose one with --sheet"),
        (workbook(t=[[], *ROWS, ["b", "#DIV/0!"]]), "sheet 't', row 9, column 'x': '#DIV/0!'"),
        (gzip.compress(CSV.encode())[:-9], "cannot be unpacked"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_a_fault_is_named(content, words):
    with pytest.raises(ValueError, match=words):
        read(content)


def test_the_unpacked_size_has_a_limit(monkeypatch):
    monkeypatch.setattr("fedshrink.tables.files._bytes.MAX_UNPACKED", 20)
    for form in ("gz", "xlsx"):
        with pytest.raises(ValueError, match="limit of 20 bytes"):
            read(FORMS[form]())


def test_encodings_and_sheets_can_be_named():
    assert read(CSV.encode("cp850"), encoding="cp850").table.to_pydict() == DATA
    assert "cp1252, as in 'Zürich'" in read(CSV.encode("cp1252")).notes[0]
    assert not read(CSV.encode("utf-16")).notes
    assert read(workbook(a=ROWS, b=[ROWS[0], [12, 2]]), sheet="b").table.to_pylist() == [{"g": "12", "x": 2}]


def test_answers_are_ones_and_zeros():
    table = read("g,x,y,sex\na,yes,FALSE,F\nb,No,TRUE,M\nb,**,TRUE,F\n").table
    assert table.to_pydict() == {"g": ["a", "b", "b"], "x": [1, 0, None], "y": [0, 1, 1]}


def test_a_column_of_either_sort_follows_its_cells():
    table = read("g,x,age,town\na,2,30,York\nb,3,41,7a\n", more={"c": Columns("either", ["age,town"])}).table
    assert (table["age"].to_pylist(), table["town"].to_pylist()) == ([30, 41], ["York", "7a"])


@pytest.mark.parametrize("by", ["--by a --by b", "--by a,b"])
@pytest.mark.parametrize("ending", ["xlsx", "json", "jsonl", "csv.gz", "tsv.xz", "feather", "parquet"])
def test_pairs_of_ids_are_written_in_each_format(run, by, ending):
    Path("in").write_text("a,b,x\nu,007,1\nu,007,3\nu,7,5\nv,7,9\n")
    run(f"estimate in {by} -o out.{ending}")
    asked = {"by": Columns("ids", ["a,b"]), "values": Columns("numbers", ["local"])}
    back = read_table(f"out.{ending}", Request(asked)).table.to_pydict()
    assert back == {"a": ["u", "u", "v"], "b": ["007", "7", "7"], "local": [2, 5, 9]}
    start = {"xlsx": b"PK", "json": b"[", "jsonl": b"{", "feather": b"ARROW1", "parquet": b"PAR1"}
    start |= {"csv.gz": b"\x1f\x8b", "tsv.xz": b"\xfd7z"}
    assert Path(f"out.{ending}").read_bytes().startswith(start[ending])


def test_a_workbook_gets_no_formula(run):
    Path("in").write_text("g,x\n=1+1,1\n=1+1,3\nb,5\n")
    run("estimate in --by g -o out.xlsx")
    cell = openpyxl.load_workbook("out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_an_unknown_format_and_a_repeated_option_are_refused(run, capsys):
    Path("in").touch()
    assert "must end in" in run("estimate in --by g -o out.sav", status=1)
    with pytest.raises(SystemExit):
        run("estimate in --by g --bits 2 --bits 3")
    assert "only once" in capsys.readouterr().err


@pytest.mark.parametrize("options", ["--se se", "--mean-var vi", "--counts n --std sd"])
def test_summaries_come_in_three_ways(run, options):
    Path("in").write_text("g,x,se,vi,n,sd\na,1,1,1,4,2\nb,5,1,1,4,2\nb,7,1,1,4,2\nc,9,1,1,4,2\nd,3,,,4,2\n")
    printed = run(f"estimate in --by g --values x {options} -o out.csv")
    assert pd.read_csv("out.csv").local[:3].tolist() == pytest.approx([1, 6, 9])
    assert ("'d'" in printed) == ("--std" not in options)


def test_any_id_but_an_empty_one_can_send(run):
    Path("in").write_text("x\n1\n4\n")
    run("plan --center 0 --scale 3 --values x -o plan.json")
    for client in ("я" * 200, "я" * 201):
        run(f"encode in --plan plan.json -o inbox --client {client}")
    assert "of 2 clients" in run("combine inbox --plan plan.json -o population.json")
    assert "empty" in run("encode in --plan plan.json -o inbox --client", "", status=1)
