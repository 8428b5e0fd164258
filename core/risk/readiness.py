"""Whether a patient is like those the model learnt from, all of whom were judged ready and extubated."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from ..cohort.criteria import MAX_CARRY_HOURS, Criteria
from ..times import say_hours

SILENT_HOURS = 12
_VITAL_SIGNS = ("heart_rate", "map", "respiratory_rate", "spo2", "temp_c")

Row = Mapping[str, Any]
"""One moment's features, with the patient's `age`, the `episode` number and its `qualifying_hours`."""


class Screen(BaseModel):
    """The site's readiness screen. It looks at the episode's latest FiO2 and PEEP, and at a RASS of the last 24 h."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    max_fio2: float = Field(default=0.5, ge=0.21, le=1)
    max_peep: float = Field(default=8, ge=0, le=40)
    max_norepinephrine: float = Field(default=0.2, ge=0, le=10)
    min_rass: int = Field(default=-3, ge=-5, le=4)
    allow_paralytic: bool = False

    def failures(self, row: Row) -> list[str]:
        fio2, peep, rass = row["fio2_set_latest"], row["peep_set_latest"], row["rass_latest"]
        checks = {
            f"FiO2 {fio2:.0%}{_if_old(row, 'fio2_set')}": fio2 > self.max_fio2,
            f"PEEP {peep:g}{_if_old(row, 'peep_set')}": peep > self.max_peep,
            f"norepinephrine equivalent {row['vasopressor_rate']:.3g}": row["vasopressor_rate"]
            > self.max_norepinephrine,
            "paralytic in the last 4 h": row["paralytic"] == 1 and not self.allow_paralytic,
            f"RASS {rass:g}": rass < self.min_rass,
        }
        return [text for text, failed in checks.items() if failed]

    def unknowns(self, row: Row) -> list[str]:
        """The checks that nothing recent answers."""
        checks = {
            "FiO2": not row["fio2_set_age_hours"] <= MAX_CARRY_HOURS,
            "PEEP": not row["peep_set_age_hours"] <= MAX_CARRY_HOURS,
            "vasopressors": not row["vasopressor_rate_is_whole"] and row["vasopressor_rate"] <= self.max_norepinephrine,
            "paralytics": pd.isna(row["paralytic"]) and not self.allow_paralytic,
            "RASS": pd.isna(row["rass_latest"]),
        }
        return [name for name, unknown in checks.items() if unknown]


def _if_old(row: Row, setting: str) -> str:
    hours = row[f"{setting}_age_hours"]
    return f" ({say_hours(hours)} ago)" if hours > MAX_CARRY_HOURS else ""


def outside_cohort(row: Row, criteria: Criteria) -> list[str]:
    hours = row["qualifying_hours"]
    checks = {
        f"younger than {criteria.min_age:g}": row["age"] < criteria.min_age,
        "tracheostomy": row["tracheostomy_so_far"] and criteria.exclude_tracheostomy,
        str(row["code_status"]).replace("Comfort", "comfort"): row["limited_care"] and criteria.exclude_limited_care,
        "back on the ventilator after an earlier extubation": row["episode"] > 1,
        f"ventilated {say_hours(hours)}, under {criteria.min_imv_hours:g} h": row["episode"] == 1
        and hours < criteria.min_imv_hours,
    }
    return [text for text, applies in checks.items() if applies]


def silence(row: Row) -> str | None:
    """Set if no respiratory row or vital sign is recent enough to speak of the patient now."""
    ages = [row["respiratory_age_hours"], *(row[f"{name}_age_hours"] for name in _VITAL_SIGNS)]
    hours = min((age for age in ages if pd.notna(age)), default=0)
    return f"Nothing charted for {say_hours(hours)}" if hours >= SILENT_HOURS else None
