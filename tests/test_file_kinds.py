"""Other formats, encodings and layouts of one table, and the options that name its columns."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlwt
from fedshrink.cli import main
from fedshrink.tables.files import Columns, Request, read_table

DATA = {"g": ["007", "007", "7", "7", "Zürich", "Zürich"], "x": [1.5, 5.0, 3.125, 7.0, 4.0, 8.0]}
FRAME = pd.DataFrame(DATA)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
NESTED = FRAME.assign(part=list("ababab")).set_index(["g", "part"])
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


def old_workbook(file):
    book = xlwt.Workbook()
    sheet = book.add_sheet("t")
    for at, (name, value) in enumerate(ROWS):
        sheet.write(at, 1, value)
        if at == 0 or at % 2:
            sheet.write_merge(at, at + at % 2, 0, 0, name)
    book.save(file)


def far_cell(attribute, value):
    book = openpyxl.load_workbook(io.BytesIO(workbook(t=ROWS)))
    setattr(book["t"]["XFD7000"], attribute, value)
    return saved(book.save)


def streamed(file):
    with pa.ipc.new_stream(file, pa.table(DATA).schema) as writer:
        writer.write_table(pa.table(DATA))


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
    "labels": lambda: FRAME.assign(rownames=[9, 4, 2, 7, 1, 3], obs=range(1, 7), pupilId=5).to_csv(),
    "a running number": lambda: FRAME.rename_axis("k").to_csv(),
    "xls": lambda: saved(old_workbook),
    "merged cells in ods": lambda: saved(NESTED.to_excel, engine="odf", startrow=2, startcol=1),
    "merged cells in xlsx": lambda: saved(NESTED.to_excel, engine="xlsxwriter", startrow=2, startcol=1),
    "numbers as text in a sheet": lambda: workbook(t=[*ROWS[:1], ["007", "1,5"], *ROWS[2:]]),
    "a far cell with only a style": lambda: far_cell("number_format", "0.0"),
    "Arrow's stream": lambda: saved(streamed),
    "polars' categories": lambda: saved(pl.DataFrame(DATA, schema_overrides={"g": pl.Categorical}).write_ipc),
    "settings above": lambda: "Date:,2024-01-01\nRun,12\n\n" + CSV,
    "notes below": lambda: CSV + ",\nPrepared by the office,\n* provisional,\n",
    "a bare line below": lambda: CSV + "(6 rows)\n",
    "units over numeric ids": lambda: (
        FRAME.assign(day="2024-01-02").to_csv(index=False).replace("day\n", "day\n,kg,\n")
    ),
    "a name in the data": lambda: FRAME.assign(exam="g").to_csv(),
    "PAR1": lambda: FRAME.assign(PAR1="a")[["PAR1", "g", "x"]].to_csv(index=False),
    "long cell": lambda: FRAME.assign(note=["a" * 9_000_000, *"bcdef"]).to_csv(),
    "cell of two lines": lambda: FRAME.assign(note="High St\nLeeds, UK, Europe").to_csv(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_table(form):
    assert read(FORMS[form]()).table.to_pydict() == DATA


@pytest.mark.parametrize("form", ["gz", "zip", "xlsx", "feather", "jsonl", "units", "empty Parquet column"])
def test_a_file_that_is_mapped_into_memory_gives_the_table(monkeypatch, form):
    monkeypatch.setattr("fedshrink.tables.files._bytes._PART_BYTES", 16)
    assert read(FORMS[form]()).table.to_pydict() == DATA
    with pytest.raises(ValueError, match="line 3, column 'x'"):
        read("g,x\na,1\nb,low\nb,2\nb,3\n")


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
        (workbook(t=[*ROWS, ["b", "1,234"]]), "row 8, column 'x': '1,234' has a sign that may mark"),
        (far_cell("value", 1), "reaches to XFD7000, past the limit of 100,000,000 cells"),
        ("g,x\na,1\na,2\na Total,3\nb,5\nb,7\nb Total,12\nc,4\nc,2\n", "line 4, column 'g': 'a Total'"),
        ("g,x\na,1\nSubtotal,1\nb,5\nb,7\nSubtotal,12\nc,4\nc,2\n", "line 3, column 'g': 'Subtotal'"),
        ("g,who,x\na,Al,1\na,Bo,2\na,Mean,1.5\nb,Cy,5\nb,Di,8\nb,Mean,6.5\n", "line 4, column 'who'"),
        ("g,x\nAll,15\na,1\na,2\nb,5\nb,7\n", "line 2, column 'g': 'All'"),
        ("g,x\na,1\na,2\nb,5\nb,7\nAverage,4\nTotal,15\n", "line 6, column 'g': 'Average'"),
        ("g,x\na,1\nb,2\nc,5\nd,7\nTotal,99\n", "line 6, column 'g': 'Total'"),
        ("g,x\na,1\na,2\nb,5\nb,7\nAverage,6\n", "line 6, column 'g': 'Average'"),
        (gzip.compress(CSV.encode())[:-9], "cannot be unpacked"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_a_fault_is_named(content, words):
    with pytest.raises(ValueError, match=words):
        read(content)


def test_the_unpacked_size_has_a_limit(monkeypatch):
    monkeypatch.setattr("fedshrink.tables.files._packed.MAX_UNPACKED", 20)
    for form in ("gz", "xlsx"):
        with pytest.raises(ValueError, match="limit of 20 bytes"):
            read(FORMS[form]())


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
@pytest.mark.parametrize("frame", [pd.DataFrame({"g": [1] * 10**5, "x": 0}), FRAME.assign(note="a" * 10**5)])
def test_a_small_columnar_file_may_not_unpack_past_the_limit(monkeypatch, write, frame):
    monkeypatch.setattr("fedshrink.tables.files._columnar.MAX_BYTES", 10**5)
    content = saved(lambda file: write(frame, file))
    assert len(content) < 10**5
    with pytest.raises(ValueError, match="unpacks to more than the limit of 100,000 bytes"):
        read(content)


@pytest.mark.parametrize(("engine", "words"), [("openpyxl", "count as empty"), ("xlsxwriter", "count as 0")])
def test_formulas_without_results_get_a_note(engine, words):
    frame = pd.DataFrame({"g": ["a", "a", "b"], "x": [1, "=B2+1", 3]})
    assert words in read(saved(frame.to_excel, engine=engine, index=False)).notes[0]
    assert not read(saved(FRAME.to_excel, engine=engine, index=False)).notes


def test_a_point_that_may_mark_thousands_gets_a_note():
    assert "'1.200'" in read("g\tx\na\t1.200\na\t30\n").notes[0]
    assert not read("g\tx\na\t1.200\na\t0.300\n").notes


@pytest.mark.parametrize(
    "text",
    [
        "g,x\nBP,4\nShell,9\nEni,2\nTotal,7\n",
        "g,x\nMean,9\nKind,3\nKind,4\nShy,1\n",
        "g,x\na,1\na,3\nTotal,4\nTotal,7\nb,2\nMean,5\nMean,3\n",
        "g,x,y\na,,\nb,1,2\nb,3,5\n",
        "g,x,y\ncontrol,,\n1,1,2\n2,3,5\n",
        "g,x,y\nNA,,\nb,1,2\nb,3,5\n",
        "g,x,y\na,,4\nb,1,\nb,3,5\n",
        "g,x\na,1\nb,5\nSt Mary High School,\n",
        "g,x\nLab: A,1\nLab: B,5\nLab: B,\n",
        "g,x,y\n" + "".join(f"{'abcd'[i % 4]},{i + 1},{i * i}\n" for i in range(12)),
        "x,g\n" + "".join(f"{i + 1},{'abcd'[i % 4]}\n" for i in range(30)),
        "g,paid,LIPID,uric_acid,valid,index,AirQualityIndex\na,1,2,3,1,40,7\nb,5,6,7,0,35,9\n",
        "g,2019,2020\na,1,2\nb,3,5\n",
        "g,2019,2020\na,,2\nb,3,5\n",
        "g,x\n1,2\n",
    ],
)
@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_a_clean_table_keeps_every_row_and_column(text, form):
    frame = pd.read_csv(io.StringIO(text), dtype={"g": str}, keep_default_na=False, na_values=[""])
    content = text if form == "csv" else saved(frame.to_excel, index=False)
    assert read(content).table.to_pydict() == pa.table(frame).to_pydict()


def test_a_long_run_counts_the_rows_in_any_column():
    file = read("g,x,k\n" + "".join(f"a,{i * i},{i}\n" for i in range(20)))
    assert file.columns["values"] == ["x"]
    assert "'k'" in file.notes[0]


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
