"""Comma-separated files and their kin, as spreadsheets and database clients save them."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..errors import UserError
from . import limits, workbooks
from .encodings import blocks, codec_of, is_telling, open_file, open_text

_TOTAL = r"(?i:\s*(grand )?totals?:?\s*)"
# A line that a report or a database client adds below a table, in the first column alone.
_FOOTER = (
    r"(?i:\s*(\(?\d[\d,.]* (rows?|records?)\b.*|-{3,}[-+ ]*|#\s.*|```|page \d+ of \d+|"
    r"(source|notes?|rows?|records?):.*|"
    r"(report |data )?(completion time|generated|exported|extracted|printed|created|end of|confidential|total)\b.*))"
)
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_BLOCK_CHARACTERS = 2**21
_MOST_CELLS = 10**8
_UNIT_CELL = re.compile(r"\s*(-*|[(\[][^\d]{1,20}[)\]])\s*")
_HEAD_CHARACTERS = 10**6
_HEAD_BLOCKS = 16
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Delimited:
    """`titles` are the rows above the header. The header, with any row of units, ends on `lines_before_rows`.

    `sheet` is the text of a workbook's sheet, which is read in place of the file.
    """

    path: Path
    encoding: str | None
    separator: str
    is_spaced: bool
    titles: list[list[str]]
    headers: list[str]
    lines_before_rows: int
    sheet: str | None = field(default=None, repr=False)

    @property
    def schema(self) -> pa.Schema:
        """The text columns c0, c1 and so on, one for each header."""
        return pa.schema({f"c{index}": pa.string() for index in range(len(self.headers))})

    def batches(self, keep_empty: bool = False, strict: bool = True) -> Iterator[pa.RecordBatch]:
        """Yield the rows of data, without repeated headers, rules, totals and footers. An empty cell is null.

        Args:
            keep_empty: Keep the rows of empty cells that lie among the data.
            strict: Refuse a line of text among the data, which may have broken off the row above it. Otherwise it is
                left out if it reads like a footer, and is passed on for the caller to count if not.
        """
        held: list[pa.Table] = []
        for block in self._blocks(keep_empty):
            rows = pa.concat_tables([*held, block])
            is_doubtful = self._may_not_be_data(rows)
            # Whether the last rows are a footer depends on what follows them.
            end = int(np.flatnonzero(~is_doubtful).max(initial=-1)) + 1
            yield from self._data(rows[:end], is_doubtful[:end], keep_empty, strict)
            held = [rows[end:]]
        for rows in held:
            yield from self._data(rows, np.ones(len(rows), bool), keep_empty, strict)

    def _blocks(self, keep_empty: bool) -> Iterator[pa.Table]:
        """Arrow reads on past a misplaced quote, so it is given only whole rows whose quotes are in order."""
        cell_start = rf"(?<![^{self.separator}\r\n])"
        padding = f"{cell_start}(?: *({_QUOTED})| +)".encode()
        empty_line = rf"{cell_start}{_QUOTED}|(?<![^\r\n])(?=\r|(?<!\r)\n)".encode()
        number, content = self.lines_before_rows + 1, b""
        with open_text(self.path, self.encoding, "") if self.sheet is None else io.StringIO(self.sheet, "") as file:
            for _ in islice(bounded_lines(file, self.path.name), self.lines_before_rows):
                pass
            while (more := file.read(min(_BLOCK_CHARACTERS, limits.ROW_BYTES + 1 - len(content)))) or content:
                content += more.encode() or b"\n"
                while end := self._end_of_whole_rows(content):
                    block, content = content[:end], content[end:]
                    if self.is_spaced:
                        block = re.sub(padding, rb"\1", block)
                    if keep_empty:  # Arrow cannot tell an empty line from empty cells, so the line becomes a rule.
                        block = re.sub(empty_line, lambda found: found[0] or b"--", block)
                    yield (rows := self._parsed(block, number))
                    number += len(rows)
                if len(content) > limits.ROW_BYTES or (content and not more):
                    raise _bad_row(self.path, number) if b"\n" in content else _long_line(self.path.name, number)

    def _end_of_whole_rows(self, content: bytes) -> int:
        """Where the first unfinished or misquoted row starts, but after no more lines than fit in memory."""
        codes = np.frombuffer(content.removesuffix(b"\r"), np.uint8)
        breaks = np.flatnonzero(codes <= ord("\r"))
        is_return = codes[breaks] == ord("\r")
        is_end = (codes[breaks] == ord("\n")) | (is_return & (codes.take(breaks + 1, mode="clip") != ord("\n")))
        starts = np.append(0, breaks[is_end][: _MOST_CELLS // len(self.headers)] + 1)
        if content.find(b'"', 0, end := int(starts[-1])) < 0:
            return end
        # A line with no quote is a whole row, or lies inside a quoted cell, and either way need not be checked.
        has_quote = np.logical_or.reduceat(codes[:end] == ord('"'), starts[:-1])
        lengths = np.diff(starts)
        lines = content[:end] if has_quote.all() else codes[:end][has_quote.repeat(lengths)].tobytes()
        space, ends = " " * self.is_spaced, rf"{self.separator}\r\n"
        cell = rf'{space and " *"}(?:{_QUOTED}|[^{space}"{ends}][^{ends}]*)?'
        rows = rf"^(?:(?:{cell}[{self.separator}])*{cell}[\r\n])+"
        whole = len(lines) - len(pc.replace_substring_regex(lines, rows, "").as_py())
        return int(np.append(starts[:-1][has_quote], end)[lengths[has_quote].cumsum().searchsorted(whole, "right")])

    def _parsed(self, block: bytes, first: int) -> pa.Table:
        """Rows as wide as the header, each with its `number` in the file and whether it `has_separator`."""
        schema, ragged = self.schema, list[pyarrow.csv.InvalidRow]()

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        def parse(content: bytes) -> pa.Table:
            return pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=schema.names),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                pyarrow.csv.ConvertOptions(column_types=schema, null_values=[""], strings_can_be_null=True),
            )

        rows = parse(block)
        has_separator = np.ones(len(rows) + len(ragged), bool)
        if ragged:
            places = np.array([row.number - 1 for row in ragged])
            has_separator[places] = [row.actual_columns > 1 for row in ragged]
            fitted = parse("".join(f"{self._fitted(row, first)}\n" for row in ragged).encode())
            order = np.concatenate([np.delete(np.arange(len(has_separator)), places), places]).argsort()
            rows = pa.concat_tables([rows, fitted]).take(order)
        return rows.append_column("number", [first + np.arange(len(rows))]).append_column(
            "has_separator", [has_separator]
        )

    def _fitted(self, row: pyarrow.csv.InvalidRow, first: int) -> str:
        """A short row with its missing cells, or a long one without its trailing separators."""
        if (extra := row.actual_columns - row.expected_columns) < 0:
            return row.text + self.separator * -extra
        text, *trailing = row.text.rsplit(self.separator, extra)
        if any(cell.strip() not in ("", '""') for cell in trailing):
            raise _bad_row(self.path, first + row.number - 1)
        return text

    def _may_not_be_data(self, rows: pa.Table) -> np.ndarray:
        """A quick screen, so that `_data` has to look at few rows."""
        width = len(self.headers)
        alone = np.arange(len(rows))
        for column in rows.columns[min(1, width - 1) : width]:
            if len(alone):
                cells = column if len(alone) == len(rows) else column.take(alone)
                alone = alone[pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True).to_numpy()]
        starts = "|".join(re.escape(row[0]) for row in self._headings if row)
        pattern = rf"(?i)^[\s\x{{feff}}]*(--.*|{_TOTAL}|{starts})\s*$"
        found = np.zeros(len(rows), bool)
        found[alone] = True
        for index in {0, next((index for index, header in enumerate(self.headers) if header.strip()), 0)}:
            found |= pc.match_substring_regex(rows.column(index), pattern).fill_null(False).to_numpy()
        return found

    def _data(self, rows: pa.Table, is_doubtful: np.ndarray, keep_empty: bool, strict: bool) -> list[pa.RecordBatch]:
        """Rows are judged from the last, since a footer ends the table, or one of several that were joined."""
        is_kept, end, broken, headings = ~is_doubtful, len(rows), None, self._headings
        doubtful = zip(*(column.to_pylist() for column in rows.filter(is_doubtful).columns), strict=True)
        for at, (*cells, number, has_separator) in reversed([*zip(np.flatnonzero(is_doubtful), doubtful, strict=True)]):
            row = [cell or "" for cell in cells]
            first, is_last = row[0].strip(), at + 1 == end
            is_alone = len(row) > 1 and not "".join(row[1:]).strip()
            if not first and (is_alone or len(row) == 1):
                is_kept[at] = keep_empty and has_separator and not (is_last and is_alone)
            elif _plain(row) in headings:
                is_last = True
            elif first.startswith("--") and not "".join(row).strip("-+ "):
                pass
            elif is_alone or (len(row) > 1 and re.fullmatch(_TOTAL, first)):
                may_go = is_last or (is_alone and not strict)
                is_kept[at] = not (may_go and re.fullmatch(f"{_FOOTER}|{_TOTAL}", row[0]))
                broken = number if is_kept[at] and not has_separator and " " in first else broken
            else:
                is_kept[at], is_last = True, False
            end = at if is_last else end
        if broken and strict:
            raise UserError(
                f"{self.path.name}, row {broken}: the row is text with no separator. Put quotes around text that "
                "holds a line break, and remove any line that is not part of the table."
            )
        kept = rows.select(range(len(self.headers)))
        return (kept if is_kept.all() else kept.filter(is_kept)).to_batches() if is_kept.any() else []

    @property
    def _headings(self) -> set[tuple[str, ...]]:
        return {_plain(row) for row in (*self.titles, self.headers)}


def open_delimited(path: Path, encoding: str | None, known: Callable[[list[str]], int]) -> Delimited:
    """Find the header of a text file: the first line with the most `known` names, under any usual separator.

    Args:
        path: The file, of which only the start is read.
        encoding: What the user named for files that are not UTF-8.
        known: Counts the names in a row that the caller looks for.
    """
    start = next(filter(is_telling, islice(blocks(path), _HEAD_BLOCKS)), b"")
    # Past its head, an ASCII file may yet prove to be other than UTF-8. The rows are decoded strictly.
    with open_file(path, "rt", encoding=codec_of(start, encoding), errors="replace", newline="") as file:
        head = file.read(_HEAD_CHARACTERS)
    return _with_header(path, encoding, head, _SEPARATORS, known)


def open_sheets(path: Path, known: Callable[[list[str]], int]) -> dict[int, Delimited]:
    """Find the header of each sheet in a workbook, by the sheet's number. `known` is as in `open_delimited`."""
    return {
        number: replace(_with_header(path, None, text[:_HEAD_CHARACTERS], workbooks.SEPARATOR, known), sheet=text)
        for number, text in workbooks.sheets(path)
    }


def _with_header(
    path: Path, encoding: str | None, head: str, separators: str, known: Callable[[list[str]], int]
) -> Delimited:
    csv.field_size_limit(limits.ROW_BYTES)
    lines = [line[0] for line in islice(re.finditer(r"[^\r\n]*(\r\n|\r|\n|$)", head), 2 * limits.TITLE_LINES)]

    def record(skip: int, separator: str) -> tuple[list[str], int]:
        reader = csv.reader(lines[skip:], delimiter=separator, skipinitialspace=True)
        return next(reader, []), skip + reader.line_num

    def rank(place: tuple[int, str]) -> tuple[int, bool, int, int]:
        cells, _ = record(*place)
        if len(cells) > limits.COLUMNS and not place[0]:
            limits.check_width(path.name, len(cells))
        return known(cells[: limits.COLUMNS + 1]), sum(map(bool, cells)) > 1, -place[0], len(cells)

    places = [
        (skip, separator)
        for skip, line in enumerate(lines[: limits.TITLE_LINES + 1])
        for separator in separators
        if separator in line or '"' in line or separator == separators[0]
    ]
    skip, separator = max(places, key=rank)
    headers, end = record(skip, separator)
    if sum(map(len, lines[:end])) == _HEAD_CHARACTERS:
        raise UserError(f"{path.name} has no header in its first {_HEAD_CHARACTERS:,} characters: add or shorten it.")
    is_spaced = 0 < lines[skip].count(separator) == lines[skip].count(f"{separator} ")
    while _gives_units(record(end, separator)[0]):
        end = record(end, separator)[1]
    titles = [record(above, separator)[0] for above in range(skip)]
    return Delimited(path, encoding, separator, is_spaced, titles, headers, end)


def bounded_lines(file: IO[str], name: str) -> Iterator[str]:
    """A file's lines. One that is over the limit is refused without being read whole."""
    for number, line in enumerate(iter(lambda: file.readline(limits.ROW_BYTES + 1), ""), 1):
        if len(line) > limits.ROW_BYTES:
            raise _long_line(name, number)
        yield line


def _long_line(name: str, number: int) -> UserError:
    return UserError(
        f"{name}, line {number} is over the limit of {limits.format_bytes(limits.ROW_BYTES)}: "
        "shorten it, or check that each row has a line of its own."
    )


def _bad_row(path: Path, number: int) -> UserError:
    return UserError(
        f"{path.name}, row {number}: the row has more fields than the header, a quote that is never closed, "
        f"or over {limits.format_bytes(limits.ROW_BYTES)}. "
        "Quote any text with the separator, and double the quotes in it."
    )


def _gives_units(row: list[str]) -> bool:
    return bool("".join(row).strip()) and all(map(_UNIT_CELL.fullmatch, row))


def _plain(row: list[str]) -> tuple[str, ...]:
    return tuple(filter(None, (cell.strip().lower().lstrip("\ufeff") for cell in row)))
