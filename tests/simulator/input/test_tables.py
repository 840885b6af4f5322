"""CSV as spreadsheets save it."""

import pytest

from simulator.input.tables import TableError, read_table

CLEAN = "name,run_time\na,1.5\nb,1200\n"


def read(data):
    table = read_table(data.encode() if isinstance(data, str) else data, ("name", "run_time"))
    return [(row.text("name"), row.number("run_time")) for row in table.rows]


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": "name;run_time\na;1,5\nb;1200\n",
    "tabs": CLEAN.replace(",", "\t"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-be"),
    "windows code page": "Übersicht\n".encode("cp1252") + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "header case and spaces": " NAME , Run Time \na,1.5\nb,1200",
    "camel case": "Name,runTime\na,1.5\nb,1200",
    "empty rows": "\n,\nname,run_time\n\na,1.5\n,\nb,1200\n,\n",
    "a title line": "Jobs, March; by name\n\n" + CLEAN,
    "excel's separator line": "sep=;\nname;run_time\na;1.5\nb;1200\n",
    "empty columns": ",name,run_time,,\n,a,1.5,,\n,b,1200,,\n",
    "quotes and padding": '"name", "run_time"\n"a" , "1.5"\n="b",1200\n',
    "thousands, told by another cell": "name;run_time\na;1,5\nb;1.200\n",
    "thousands in quotes": 'name,run_time\na,1.5\nb,"1,200"\n',
    "thousands by spaces": "name;run_time\na;1,5\nb;1\u202f200\n",
    "exponents": "name,run_time\na,1.5\nb,1.2E+03\n",
    "two files joined": "name,run_time\na,1.5\n\ufeffname,run_time\nb,1200\n",
}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_each_form_reads_as_the_clean_file(data):
    assert read(data) == [("a", 1.5), ("b", 1200)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("name;run_time\n\na;1.200\n", "row 3, column run_time: '1.200' could be 1.2 or 1200"),
        ('name,run_time\na,"1,200"\n', "row 2, column run_time: '1,200' could be 1200 or 1.2"),
        ("name,run_time\na,1,5\n", "row 2: it has 3 cells, but the header has 2"),
        ("name,run_time\na,1\nb\n", "row 3: it has 1 cells, but the header has 2; is it cut off"),
        ("name,run_time\na,#DIV/0!\n", "row 2, column run_time: '#DIV/0!' is not a number"),
        ("name,run_time\na,\n", "row 2, column run_time: the empty cell needs a number"),
        ("name,run_time\na,-1\n", "row 2, column run_time: '-1' must not be negative"),
        ("name,run_time\na,1\nTotal,1\n", "row 3: 'Total' looks like a row of sums"),
        ('name,run_time\na,1\n"b,2\nc,3\n', "row 3: a quote is not closed"),
        ("name,run_time,Name\n", "row 1: there are 2 columns named name"),
        ("Title\nname,time\n", "row 2: the header has no column run_time"),
        ("", "no row is a header that names the columns name, run_time"),
        (b"PK\x03\x04...", "this is a workbook"),
    ],
)
def test_what_is_unclear_is_refused_with_its_row_and_cause(data, message):
    with pytest.raises(TableError) as refusal:
        read(data)

    assert str(refusal.value).startswith(message)


def test_text_is_kept_as_written():
    assert read("name,run_time\n47 ℃ ㎡,1\n") == [("47 ℃ ㎡", 1)]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *((each, "Größe 訓練") for each in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le")),
        *(("cp1252", each) for each in ("Größe", "café", "São Paulo", "año", "€5", "it\u2019s")),
        *(("gbk", each) for each in ("训练", "图像分类任务")),
        *(("shift_jis", each) for each in ("訓練", "学習ジョブ")),
        ("ascii", "a\x1b[2J\x1b$Bb"),
    ],
)
def test_a_name_survives_its_encoding(encoding, name):
    assert read(f"name,run_time\n{name},1\n".encode(encoding)) == [(name, 1)]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("utf-8", "訓練"),
        ("utf-16", "上不"),
        ("cp1252", "Größe"),
        ("gbk", "训练"),
        ("cp932", "訓練"),
    ],
)
def test_one_name_at_the_end_of_a_long_file_tells_its_encoding(encoding, name):
    text = "name,run_time\n" + f"{'a' * 1000},1\n" * 300 + f"{name},2\n"
    assert read(text.encode(encoding))[-1] == (name, 2)
