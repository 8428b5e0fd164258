import gzip

import pytest

from core.errors import UserError
from core.records.source import read_text_table

CLEAN = 'id,text\n007,"Jane Roe, ""calm""\nat 37°C"\n1e5,None\n'
ROWS = [["007", 'Jane Roe, "calm"\nat 37°C'], ["1e5", "None"]]
SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("text\n", "text\r\n").replace('"\n1e5,None\n', '"\r\n1e5,None\r\n'),
    "mixed line ends": CLEAN.replace("text\n", "text\r\n"),
    "old Mac": CLEAN.replace("text\n", "text\r").replace('"\n1e5,None\n', '"\r1e5,None\r'),
    "no last line end": CLEAN.rstrip(),
    "title": 'Notes for the 5" binder\n\n' + CLEAN,
    "header as words": CLEAN.replace("id,text", " ID , Text"),
    "empty rows": CLEAN.replace("1e5", "\n,\n  \n1e5") + ",\n\n",
    "trailing separators": CLEAN.replace('C"\n', 'C",\n').replace("None", "None,,"),
    **{
        f"separated by {mark!r}": CLEAN.replace(",text", f"{mark}text")
        .replace("7,", f"7{mark}")
        .replace("5,", f"5{mark}")
        for mark in ";\t|"
    },
}


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_text_table(path, ("id", "text")).to_numpy().tolist()


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it(tmp_path, content):
    assert read(tmp_path / "notes.csv", content) == ROWS
    assert read(tmp_path / "notes.CSV.GZ", gzip.compress(content.encode())) == ROWS


def test_a_lone_quote_inside_text_is_text(tmp_path):
    assert read(tmp_path / "notes.csv", 'id,text\n1,a 5" tube\n2,b\n') == [["1", 'a 5" tube'], ["2", "b"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'id,text\n1,ok\n2,"Jane Roe\n3,lost\n', "row 3: .* a quote that is never closed"),
        ("a.csv", 'id,text\n1,"Jane Roe\n2,"b"\n', "row 2: .* a quote that is never closed"),
        ("a.csv", "id,text\n1,ok\n2,Jane Roe, calm\n", "row 3: the row has more fields"),
        ("a.csv", "id,text\r\n1,ok\n2,Jane Roe, calm\n", "row 3: the row has more fields"),
        ("a.csv", "Jane Roe,Jane Roe\n", "has no column id or text"),
        ("a.csv", "id,text,Text\n1,Jane Roe,b\n", "two columns named text"),
        ("a.csv", "", "is empty"),
        ("a.csv", "\n", "has no column"),
        ("a.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("a.csv", ("id,text\n" + "1,ok\n" * 30_000 + "2,Jane Roe 37°C\n").encode("cp1252"), "not UTF-8"),
        ("a.csv.gz", CLEAN, "damaged"),
        ("a.csv.gz", gzip.compress(("id,text\n" + "1,Jane Roe\n" * 30_000).encode())[:-20], "damaged"),
        ("a.parquet", CLEAN, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_refusal_names_the_cause_and_no_patient(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message) as refusal:
        read(tmp_path / name, content)
    assert "jane" not in str(refusal.value).lower()


def test_a_file_over_the_limit_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    with pytest.raises(UserError, match="over the limit"):
        read_text_table(tmp_path / "a.csv", max_bytes=10)
