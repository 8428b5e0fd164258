"""Spells on the ventilator, and who was on one at a given time."""

from collections.abc import Sequence
from datetime import datetime

import pandas as pd

from ..records.database import Records, parquet, scalar

SLIP_MINUTES = 60

IS_ON = "CASE WHEN device IN ('imv', 't_piece') THEN true WHEN device <> 'other' THEN false END"

# A run is unbroken ventilation; runs parted by a slip share an episode. Only `until` depends on later rows.
_RUNS = f"""
WITH instants AS (
    SELECT stay, time, bool_or({IS_ON}) AS is_on FROM respiratory GROUP BY stay, time HAVING is_on IS NOT NULL
), changes AS (
    FROM instants QUALIFY is_on <> lag(is_on, 1, false) OVER (PARTITION BY stay ORDER BY time)
), runs AS (
    SELECT stay, time, lead(time) OVER each_stay AS until,
        coalesce(time < lag(time) OVER each_stay + INTERVAL {SLIP_MINUTES} MINUTE, false) AS after_slip
    FROM changes WINDOW each_stay AS (PARTITION BY stay ORDER BY time) QUALIFY is_on
), numbered AS (
    SELECT *, (sum((NOT after_slip)::INT) OVER (PARTITION BY stay ORDER BY time))::INT AS episode FROM runs
)
SELECT *, min(time) OVER (PARTITION BY stay, episode) AS imv_start FROM numbered
"""


def store_runs(records: Records) -> int:
    """Store the table `runs`, and return the number of charting slips that were bridged."""
    with records.open("respiratory") as connection:
        records.write(connection, "runs", _RUNS)
        return scalar(connection, f"SELECT count(*) FILTER (after_slip) FROM {parquet(records.path('runs'))}")


def ventilated_at(records: Records, times: Sequence[datetime], stays: Sequence[int] | None = None) -> pd.DataFrame:
    """`stay, time, imv_start, episode` for everyone in hospital whose last word before each time (UTC) was "on"."""
    with records.open("runs", stays=stays) as connection:
        return connection.execute(
            f"""
            WITH stays AS (FROM {parquet(records.path("stays"))})
            SELECT stay, t AS time, imv_start, episode
            FROM runs JOIN stays USING (stay), unnest($times::TIMESTAMP[]) AS asked(t)
            WHERE runs.time < t AND coalesce(t <= until, true) AND coalesce(t < least(discharge, death), true)
                AND NOT EXISTS (
                    FROM stays AS later
                    WHERE later.patient_id = stays.patient_id AND later.stay > stays.stay AND later.admission < t)
            ORDER BY t, stay""",
            {"times": list(times)},
        ).df()
