"""Finding the tables in a hospital's export."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import UserError
from .schema import CLIF_NOTE_TABLES, TABLES
from .source import Source, open_source

_FILE_NAME = re.compile(r"(?:clif[_ -])?(?P<table>[a-z_ -]+)\.(?:parquet|[ct]sv|[ct]sv\.gz)")


@dataclass(frozen=True)
class Export:
    """The files of one export, by table."""

    folder: Path
    files: dict[str, Path]

    def stamp(self) -> str:
        """Changes whenever a file does, without reading any."""
        stats = {table: path.stat() for table, path in sorted(self.files.items())}
        return repr([(table, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for table, stat in stats.items()])

    def fingerprint(self) -> str:
        """SHA-256 over the tables' bytes, the same wherever they are copied."""
        digest = hashlib.sha256()
        for table, path in sorted(self.files.items()):
            with path.open("rb") as file:
                digest.update(table.encode() + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def sources(self) -> dict[str, Source]:
        """Each table's header, refusing one that lacks a needed column."""
        sources = {table: open_source(path, TABLES[table].needed) for table, path in self.files.items()}
        if (
            "age_at_admission" not in sources["hospitalization"].columns
            and "birth_date" not in sources["patient"].columns
        ):
            raise UserError(
                f"{self.files['hospitalization'].name} has no column age_at_admission, and "
                f"{self.files['patient'].name} no birth_date: add either one."
            )
        return sources


def table_in(path: Path) -> str:
    """The table that a file of this name holds, or "" if it is none that we read."""
    match = _FILE_NAME.fullmatch(path.name.lower())
    table = re.sub("[ -]", "_", match["table"]) if match else ""
    return table if table in TABLES else ""


def find_export(folder: Path) -> Export:
    """The CLIF tables in `folder`, refusing one that lacks a required table."""
    if not folder.is_dir():
        problem = "is a file: give the folder that holds the CLIF tables" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {problem}.")
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        table = table_in(path)
        if table in files:
            raise UserError(f"{files[table].name} and {path.name} both hold the {table} table: remove one.")
        if table:
            files[table] = path
    missing = [name for name, table in TABLES.items() if table.cost is None and name not in files]
    if not files:
        raise UserError(
            f"{folder} is not a CLIF export: it has none of the tables {', '.join(missing)} "
            "(files such as clif_patient.parquet or patient.csv)."
        )
    if sum(table in files for table in CLIF_NOTE_TABLES) == 1:
        missing += [table for table in CLIF_NOTE_TABLES if table not in files]
    if missing:
        raise UserError(
            f"The export in {folder} has no {' or '.join(missing)} table: add clif_{missing[0]}.parquet or .csv."
        )
    return Export(folder, files)
