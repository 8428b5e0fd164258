import gzip

import pandas as pd
import pytest

from core.errors import UserError
from core.notes.files import read_notes_file
from core.records.source import read_text_table, uploaded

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
    "separator named": "sep=,\n" + CLEAN,
    "spaces after separators": CLEAN.replace(",text", ", text").replace("7,", "7, ").replace("5,", "5, "),
    "header wrapped, with a unit": CLEAN.replace("id,text", 'ID,"Text\n(free)"'),
    "rule and row count": CLEAN.replace("text\n", "text\n--,----\n") + "\n(2 rows affected)\n",
    "total": CLEAN + "Total,2\nExported by the data team,\n",
    "joined end to end": "Notes\n" + CLEAN.replace("1e5", "\ufeffNotes\nID,Text\n1e5"),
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
        ("a.csv", "id,text\n1,Weak cough\nsays Jane Roe\n2,b\n", "row 3: the row is text with no separator"),
        ("a.xlsx", b"PK\x03\x04Jane Roe", "is an Excel workbook"),
        ("a.csv", CLEAN.encode("utf-16-le").replace(b"\xb0", b"o"), "not UTF-8.*--encoding"),
        pytest.param("a.csv", "id,text" + ",a" * 5_000 + "\n", "limit of 5,000 columns", id="wide"),
        pytest.param("a.csv", "id,text\n1," + "Jane Roe" * 1_000_001, "line 2 is over the limit of 8 MB", id="long"),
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


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "a.txt").write_text(CLEAN, encoding)
    (tmp_path / "a.jsonl").write_text('{"ID": 1, "Text": "37°C"}\r\n', encoding)
    assert read_text_table(tmp_path / "a.txt", ["id"], encoding).to_numpy().tolist() == ROWS
    assert read_notes_file(tmp_path / "a.jsonl", encoding) == [{"id": 1, "text": "37°C"}]


def test_a_folder_of_parts_is_one_table_in_counting_order(tmp_path):
    folder = tmp_path / "ward=9" / "Hôpital [2]*"
    parts = {"site=a%2Fb/part-9.parquet": {"id": [1]}, "site=a%2Fb/part-10": {"ID": ["x"], "age": [2.5]}}
    for name, columns in (parts | {"site=__HIVE_DEFAULT_PARTITION__/0.parquet": {"id": [3]}}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(columns).to_parquet(folder / name)
    (folder / "_SUCCESS").touch()
    (folder / ".part-9.parquet.crc").write_bytes(b"PAR1")
    table = read_text_table(folder, ["id"]).fillna("")
    assert table.to_dict("list") == {"id": ["3", "1", "x"], "age": ["", "", "2.5"], "site": ["", "a/b", "a/b"]}
    with pytest.raises(UserError, match=r"\.parquet in Hôpital \[2\]\* has no column age"):
        read_text_table(folder, ["id", "age"])
    (folder / "_delta_log").mkdir()
    with pytest.raises(UserError, match="deleted rows"):
        read_text_table(folder, ["id"])


def test_empty_rows_among_the_data_can_be_kept(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n,\n\n3,4\n,\n")
    assert read_text_table(tmp_path / "a.csv", keep_empty_rows=True)["a"].fillna("").tolist() == ["1", "", "3"]


def test_notes_may_be_a_json_list_but_not_of_any_length(tmp_path):
    (tmp_path / "a.json").write_text('[\n {"id": 1,\n  "text": "a"}\n]')
    assert read_notes_file(tmp_path / "a.json") == [{"id": 1, "text": "a"}]
    (tmp_path / "a.csv").write_text("id,text\n1,a\n2," + "a" * 1_000_001)
    with pytest.raises(UserError, match="data row 2: a text is over the limit of 1,000,000 characters"):
        read_notes_file(tmp_path / "a.csv")


def test_an_upload_stays_in_its_folder_and_within_the_limit(tmp_path, monkeypatch):
    with uploaded(b"a", "../../notes.csv", tmp_path) as path:
        assert (path.parent.parent, path.suffix) == (tmp_path, ".csv")
    monkeypatch.setattr("core.limits.UPLOAD_BYTES", 1)
    with pytest.raises(UserError, match="over the limit"), uploaded(b"ab", "notes.csv", tmp_path):
        pass
    assert not list(tmp_path.iterdir())
