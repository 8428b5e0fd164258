"""An export checked and stored as tidy tables."""

from pathlib import Path

from . import context
from .database import Records, connect, scalar
from .dates import DateOrder
from .doses import DOSES, create_administrations, dose_table
from .export import Export
from .measurements import TRIALS, create_measurements
from .quality import Checks, Inventory, TableFound
from .schema import COLUMN_COSTS
from .staging import stage
from .stays import create_stays

_VENTILATED = "SELECT DISTINCT stay FROM respiratory WHERE device IN ('imv', 't_piece')"
_STORED = {
    "stays": "SELECT * EXCLUDE (death_contradicted) FROM stays",
    "respiratory": "SELECT stay, time, device, mode, tracheostomy, peep_set, pressure_support_set FROM respiratory",
    "measurements": f"FROM measurements SEMI JOIN ({_VENTILATED}) USING (stay)",
    "trials": TRIALS,
    "doses": DOSES,
    "locations": context.LOCATIONS,
    "code_status": context.CODE_STATUS,
    "diagnoses": context.DIAGNOSES,
    "notes": context.NOTES,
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
