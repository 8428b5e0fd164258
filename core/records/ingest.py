"""An export checked and stored as tidy tables."""

from pathlib import Path

from . import context
from .database import Records, connect, scalar
from .dates import DateOrder
from .doses import DOSES, DRUGS, create_administrations, dose_table
from .export import Export
from .measurements import GASES, TRIALS, create_measurements
from .quality import Checks, Inventory, TableFound
from .schema import COLUMN_COSTS
from .staging import stage
from .stays import create_stays

# The stays whose charts are kept: those that had breathing support, and inpatients, who may come to need it.
_FOLLOWED = """
CREATE TABLE followed AS
SELECT stay FROM respiratory WHERE device IN ('imv', 't_piece', 'nippv', 'hfnc')
UNION SELECT stay FROM stays WHERE discharge IS NULL AND death IS NULL
"""
_STORED = {
    "stays": "SELECT * EXCLUDE (death_contradicted) FROM stays",
    "respiratory": """SELECT stay, time, device, mode, tracheostomy, peep_set, pressure_support_set, fio2_set, lpm_set
        FROM respiratory""",
    "measurements": "FROM measurements SEMI JOIN followed USING (stay)",
    "gases": GASES,
    "trials": TRIALS,
    "doses": DOSES,
    "drugs": DRUGS,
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
    with connect(records.folder / "spill", timezone) as connection:
        connection.execute("SET preserve_insertion_order = false")
        checks = Checks(connection)
        for (table, column), cost in COLUMN_COSTS.items():
            if table in sources and column not in sources[table].columns:
                checks.add(table, f"no column {column}", cost, None, "warning")
        rows = stage(checks, sources, date_order, records.folder)
        create_stays(checks)
        create_measurements(checks)
        connection.execute(_FOLLOWED)
        create_administrations(checks, dose_table(doses))
        context.count_context_problems(checks)
        for table, query in _STORED.items():
            records.write(connection, table, query)
        stays, start, end = connection.execute(
            "SELECT count(*), min(admission), coalesce(max(greatest(last_sign, discharge)), max(admission)) FROM stays"
        ).fetchall()[0]
        simulated = scalar(connection, "SELECT coalesce(bool_or(is_simulated), false) FROM raw_hospitalization")
        first_infusion, first_bolus = (
            scalar(connection, f"SELECT min(admin_dttm) FROM medication_admin_{kind}")
            for kind in ("continuous", "intermittent")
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
