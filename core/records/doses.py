"""Infusions and boluses, converted to dose equivalents."""

import re
import tomllib
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict, PositiveFloat, TypeAdapter, ValidationError

from ..errors import UserError
from ..resources import asset_table
from .database import literals
from .quality import Checks
from .staging import spelling
from .vocabulary import category, count_unknown

Group = Literal["opioid", "benzodiazepine", "vasopressor", "propofol", "crystalloid", "paralytic"]

_AMOUNTS = {
    "mass": {"ng": 1e-6, "mcg": 1e-3, "ug": 1e-3, "microgram": 1e-3, "mg": 1, "milligram": 1, "g": 1e3, "gram": 1e3},
    "volume": {"ml": 1, "cc": 1, "l": 1e3},
    "activity": {"u": 1, "unit": 1, "iu": 1, "milliunit": 1e-3},
}
_PER_HOUR = {"min": 60, "minute": 60, "h": 1, "hr": 1, "hour": 1, "day": 1 / 24}
_UNIT = re.compile(rf"(?P<amount>[a-z]+?)s?(?P<per_kg>/kg)?(?:/(?P<period>{'|'.join(_PER_HOUR)})s?)?")


class Drug(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    unit: Literal["mg", "mcg", "mL", "units"] = "mg"
    iv: PositiveFloat | None = None
    oral: PositiveFloat | None = None
    im: PositiveFloat | None = None
    any: PositiveFloat | None = None
    gives_per_kg: bool = False

    def factor(self, route: str | None) -> float | None:
        """With no route charted, a factor is known only if the drug has just one."""
        by_route = {name: value for name in ("iv", "oral", "im") if (value := getattr(self, name))}
        if route is None and len(by_route) == 1:
            return by_route.popitem()[1]
        return by_route.get(route or "", self.any)


DoseTable = dict[Group, dict[str, Drug]]


@dataclass(frozen=True)
class Conversion:
    """`factor` turns a charted dose into the group's equivalent, per hour if it is a rate; None if it cannot."""

    factor: float | None
    per_kg: bool
    is_rate: bool


def dose_table(site_file: Path | None = None) -> DoseTable:
    """The shipped equivalents, with the drugs of a site's own file added or replaced."""
    adapter = TypeAdapter(DoseTable)
    table = adapter.validate_python(asset_table("doses"))
    if site_file is not None:
        try:
            changes = adapter.validate_python(tomllib.loads(site_file.read_text(encoding="utf-8-sig")))
        except ValidationError as error:
            raise UserError.invalid(site_file.name, error) from None
        except (OSError, ValueError) as error:
            raise UserError(f"The dose table {site_file} cannot be read as TOML: {error}.") from None
        for group, drugs in changes.items():
            table[group] |= drugs
    return table


def convert(drug: Drug, route: str | None, unit: str | None, *, infusion: bool) -> Conversion:
    written = re.sub(r"[\s.-]", "", (unit or "").lower().replace(" per ", "/")).translate(str.maketrans("µμ", "uu"))
    match = _UNIT.fullmatch(written)
    if match is None or (match["period"] and not infusion):
        return Conversion(None, False, infusion)
    is_rate, per_kg = bool(match["period"]), bool(match["per_kg"])
    target = drug.unit.lower().removesuffix("s")
    sizes = next(sizes for sizes in _AMOUNTS.values() if target in sizes)
    factor = drug.factor(route or ("iv" if infusion else None))
    if factor is None or match["amount"] not in sizes or (per_kg and drug.gives_per_kg):
        return Conversion(None, False, is_rate)
    factor *= sizes[match["amount"]] / sizes[target] * _PER_HOUR.get(match["period"], 1)
    return Conversion(factor, per_kg or drug.gives_per_kg, is_rate)


# A rate holds until its order's next row. A drug runs at one rate at a time, so another order's rate ends it too,
# as does a stop that belongs to no running order. Fluids do run side by side.
DOSES = """
WITH rates AS (
    SELECT stay, drug, drug_group, med_order_id, time, bool_and(stopped) AS stopped,
        arg_max_null(amount, (NOT stopped, amount, per_kg)) AS amount,
        arg_max_null(per_kg, (NOT stopped, amount, per_kg)) AS per_kg
    FROM administrations WHERE is_rate OR stopped GROUP BY stay, drug, drug_group, med_order_id, time
), ordered AS (
    SELECT *, lead(time) OVER each_order AS next_row, lag(time) OVER each_order IS NULL AS is_first
    FROM rates WINDOW each_order AS (PARTITION BY stay, drug, med_order_id ORDER BY time)
), replacements AS (
    SELECT DISTINCT stay, drug, time FROM ordered WHERE drug_group <> 'crystalloid' AND (NOT stopped OR is_first)
)
SELECT ordered.stay, drug_group, ordered.time, amount, per_kg, true AS is_rate,
    least(next_row, replacements.time) AS until
FROM ordered ASOF LEFT JOIN replacements
    ON ordered.stay = replacements.stay AND ordered.drug = replacements.drug AND ordered.time < replacements.time
WHERE NOT stopped
QUALIFY drug_group = 'crystalloid' OR row_number() OVER (
    PARTITION BY ordered.stay, ordered.drug, ordered.time ORDER BY amount DESC, per_kg, med_order_id) = 1
UNION ALL
SELECT stay, drug_group, time, amount, per_kg, false, time FROM administrations WHERE NOT is_rate AND NOT stopped
"""

_CLASSED = sorted({spelling(drug) for listed in asset_table("drug_classes").values() for drug in listed["drugs"]})
DRUGS = f"""
SELECT DISTINCT stay, admin_dttm AS time, med_category AS drug, infusion, med_route_category AS route,
    coalesce({category("action", "mar_action_category")} IN ('stop', 'not_given') OR med_dose = 0
        OR mar_action_group = 'notadministered', false) AS stopped
FROM (SELECT *, true AS infusion FROM medication_admin_continuous
    UNION ALL SELECT *, false FROM medication_admin_intermittent) SEMI JOIN followed USING (stay)
WHERE med_category IN ({literals(_CLASSED)}) AND (infusion OR NOT stopped)
"""


def create_administrations(checks: Checks, doses: DoseTable) -> None:
    """Create `administrations`: each dose or rate of a listed drug, with a NULL `amount` if it has no equivalent."""
    connection = checks.connection
    drugs = {spelling(name): (group, drug) for group, members in doses.items() for name, drug in members.items()}
    connection.execute(f"""
        CREATE TABLE charted_doses AS
        SELECT DISTINCT stay, admin_dttm AS time, med_category AS drug, med_order_id, med_dose, infusion,
            coalesce(med_dose_unit, '') AS unit,
            coalesce({category("route", "med_route_category")}, med_route_category, '') AS route,
            coalesce({category("action", "mar_action_category")}, mar_action_category, 'given') AS action,
            coalesce(action = 'stop' OR med_dose = 0 OR mar_action_group = 'notadministered', false) AS stopped
        FROM (SELECT *, true AS infusion FROM medication_admin_continuous
            UNION ALL SELECT *, false FROM medication_admin_intermittent)
        WHERE med_category IN ({literals(list(drugs))}) AND route <> 'local' AND action IN ('given', 'stop')
            AND (infusion OR NOT stopped)""")
    kinds = connection.execute("SELECT DISTINCT drug, route, unit, infusion FROM charted_doses").fetchall()
    rows = [
        (
            name,
            route,
            unit,
            infusion,
            drugs[name][0],
            *astuple(convert(drugs[name][1], route or None, unit, infusion=infusion)),
        )
        for name, route, unit, infusion in kinds
    ]
    types = {"drug": "str", "route": "str", "unit": "str", "infusion": bool, "drug_group": "str"}
    types |= {"factor": float, "per_kg": bool, "is_rate": bool}
    connection.register("conversions", pd.DataFrame(rows, columns=list(types)).astype(types))
    # A row that only verifies an infusion has no dose; the rate before it holds.
    connection.execute("""
        CREATE TABLE administrations AS
        SELECT *, CASE WHEN med_dose BETWEEN 0 AND 1e6 THEN round(med_dose, 6) * factor END AS amount
        FROM charted_doses JOIN conversions USING (drug, route, unit, infusion)
        QUALIFY stopped OR med_dose IS NOT NULL OR NOT infusion OR coalesce(
            last_value(CASE WHEN stopped THEN true WHEN med_dose IS NOT NULL THEN false END IGNORE NULLS)
            OVER (PARTITION BY stay, drug, infusion ORDER BY time, med_dose IS NULL, NOT stopped), true)""")
    for table, infusion in (("medication_admin_continuous", True), ("medication_admin_intermittent", False)):
        count_unknown(checks, table, "mar_action_category", "action", "Left out.", "warning")
        checks.count_by(
            table,
            f"administrations WHERE infusion = {infusion} AND amount IS NULL AND NOT stopped "
            "AND drug_group <> 'paralytic'",
            "concat_ws(' ', drug, nullif(route, ''), 'in ' || nullif(unit, ''))",
            "no dose equivalent",
            "The drug group's dose is unknown, not zero, while these are given.",
            "warning",
        )
