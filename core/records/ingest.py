"""An export checked and stored as tidy tables."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from . import context
from .database import Records, connect, scalar
from .dates import DateOrder
from .doses import DOSES, DRUGS, create_administrations, dose_table
from .export import Export, how_to_name
from .measurements import GASES, TRIALS, create_measurements
from .quality import Checks, Inventory, TableFound
from .respiratory import create_respiratory
from .schema import COLUMN_COSTS
from .staging import stage
from .stays import create_stays

# The stays whose charts are kept: those that had breathing support, and inpatients, who may come to need it.
_FOLLOWED = """
CREATE TABLE followed AS
SELECT stay FROM respiratory WHERE device IN ('imv', 't_piece', 'nippv', 'hfnc')
UNION SELECT stay FROM stays WHERE discharge IS NULL AND death IS NULL
"""
_MEASURED = {"measurements": "FROM measurements", "gases": GASES}
_OTHERS = {
    "stays": "SELECT * EXCLUDE (death_contradicted) FROM stays",
    "respiratory": """SELECT stay, time, device, mode, tracheostomy, peep_set, pressure_support_set, fio2_set, lpm_set
        FROM respiratory""",
    "trials": TRIALS,
    "locations": context.LOCATIONS,
    "code_status": context.CODE_STATUS,
    "diagnoses": context.DIAGNOSES,
    "notes": context.NOTES,
    "documents": context.DOCUMENTS,
    "procedures": context.PROCEDURES,
    "roster": context.ROSTER,
}


def ingest(
    export: Export,
    records: Records,
    timezone: str = "UTC",
    date_order: DateOrder | None = None,
    doses: Path | None = None,
) -> Inventory:
    """Write the export's tables into `records`, and say what was found and what was wrong."""
    sources = export.sources()
    with (
        TemporaryDirectory(dir=records.folder) as scratch,
        connect(Path(scratch, "spill"), timezone) as connection,
    ):
        connection.execute("SET GLOBAL preserve_insertion_order = false; SET GLOBAL parquet_metadata_cache = true")
        checks = Checks(connection)
        for (table, column), cost in COLUMN_COSTS.items():
            if table in sources and column not in sources[table].columns:
                checks.add(table, f"no column {column}", cost, None, "warning")
        for name, table in export.unread.items():
            checks.add(
                table, f"{name} is not read", f"If it holds rows of this table, {how_to_name(table)}", None, "warning"
            )
        rows = stage(checks, sources, timezone, date_order, Path(scratch))
        create_stays(checks, sources)
        create_respiratory(checks)
        connection.execute(_FOLLOWED)

        def store(own: Checks, step: tuple[Callable[[Checks], None], dict[str, str]]) -> None:
            prepare, queries = step
            prepare(own)
            for table, query in queries.items():
                records.write(own.connection, table, query)

        checks.each(
            store,
            [
                (create_measurements, _MEASURED),
                (partial(create_administrations, doses=dose_table(doses)), {"doses": DOSES, "drugs": DRUGS}),
                (context.count_context_problems, _OTHERS),
            ],
        )
        stays, start, end = connection.execute(
            "SELECT count(*), min(admission), coalesce(max(greatest(last_sign, discharge)), max(admission)) FROM stays"
        ).fetchall()[0]
        simulated = scalar(connection, "SELECT coalesce(bool_or(is_simulated), false) FROM raw_hospitalization")
        first_infusion, first_bolus = (
            scalar(
                connection, f"SELECT min(earliest) FROM tally_{table} SEMI JOIN admissions USING (hospitalization_id)"
            )
            if table in sources
            else None
            for table in ("medication_admin_continuous", "medication_admin_intermittent")
        )
    with records.open("trials", "notes") as connection:
        return Inventory(
            tables={table: TableFound(file=export.files[table].name, rows=count) for table, count in rows.items()},
            problems=checks.problems,
            simulated=simulated,
            stays=stays,
            start=start,
            end=end,
            first_charted_trial=scalar(connection, "SELECT min(time) FROM trials"),
            first_note=scalar(connection, "SELECT min(known_from) FROM notes"),
            first_infusion=first_infusion,
            first_bolus=first_bolus,
        )
