"""Vital signs, laboratory results, ventilator rows and assessments, with impossible values removed."""

import pandas as pd

from .database import literal, literals, scalar
from .quality import Checks
from .schema import VENTILATOR_COLUMNS
from .staging import spelling
from .vocabulary import MEASURES, category, count_unknown

_UNUSED_VITALS = ("intracranialpressure", "pulsepressurevariation")
_TRIAL_CATEGORIES = ("sbtdeliverypassfail", "sbtdeliveryperformed")

TRIALS = f"""
SELECT stay, recorded_dttm AS time,
    bool_and(passed) FILTER (assessment_category = 'sbtdeliverypassfail') AS passed
FROM (
    SELECT *, coalesce(
        CASE WHEN result IN ('pass', 'passed') THEN true WHEN result IN ('fail', 'failed') THEN false END,
        yes_or_no(categorical_value), yes_or_no(numerical_value::VARCHAR)) AS passed
    FROM (
        SELECT *, spelling(categorical_value) AS result
        FROM patient_assessments WHERE assessment_category IN ({literals(_TRIAL_CATEGORIES)}))
)
WHERE passed OR (NOT passed AND assessment_category = 'sbtdeliverypassfail')
GROUP BY ALL
"""

# The time of the draw tells one sample from another, and which FiO2 it was taken on.
GASES = """
SELECT DISTINCT stay, time, lab_collect_dttm AS collected, name, rounded(lab_value_numeric * factor) AS value
FROM blood_labs SEMI JOIN followed USING (stay)
WHERE name IN ('ph_arterial', 'pco2_arterial', 'po2_arterial', 'ph_venous', 'pco2_venous')
    AND value BETWEEN low AND high
"""


def create_measurements(checks: Checks) -> None:
    """Create `respiratory` (a row per charted row) and `measurements` (stay, time, name, value)."""
    connection = checks.connection
    connection.register("measure", _measure_table())
    connection.register("lab_unit", _lab_unit_table())
    settings = ", ".join(f"{_possible(name, _setting(name))} AS {name}" for name in VENTILATOR_COLUMNS)
    connection.execute(f"""
        -- Six places undo the error of 32-bit floats. round(x, 6) is five times slower.
        CREATE MACRO rounded(x) AS round(x * 1e6) / 1e6;

        CREATE TYPE measure_name AS ENUM ({literals(list(MEASURES))});

        CREATE TABLE respiratory AS
        SELECT DISTINCT stay, recorded_dttm AS time,
            coalesce({category("device", "device_category")}, CASE WHEN device_category <> '' THEN 'other' END)
                AS device,
            {category("mode", "mode_category")} AS mode, coalesce(tracheostomy, false) AS tracheostomy, {settings}
        FROM respiratory_support;

        CREATE TABLE blood_labs AS
        SELECT stay, lab_result_dttm AS time, lab_collect_dttm, name, low, high, lab_value_numeric, reference_unit,
            factor
        FROM labs JOIN measure ON source = 'labs' AND written = lab_category
        LEFT JOIN (
            SELECT reference_unit, spelling(plain) AS spelt
            FROM (SELECT reference_unit, translate(reference_unit, 'µμ³⁹', 'uu39') AS plain FROM raw_labs GROUP BY 1)
        ) USING (reference_unit)
        LEFT JOIN lab_unit ON lab = name AND unit = coalesce(spelt, '')
        WHERE lab_value_numeric IS NOT NULL
            AND coalesce(regexp_matches(lab_specimen_category, 'blood|plasma|serum'), true);

        CREATE TABLE charted AS
        SELECT source, stay, time, name::measure_name AS name, rounded(value) AS value,
            rounded(value) BETWEEN low AND high AS possible, count(*) AS copies
        FROM (
            SELECT source, stay, recorded_dttm AS time, name, vital_value AS value, low, high
            FROM vitals JOIN measure ON source = 'vitals' AND written = vital_category
            UNION ALL
            SELECT source, stay, recorded_dttm, name,
                coalesce(numerical_value, finite(try_cast(categorical_value AS DOUBLE))), low, high
            FROM patient_assessments JOIN measure ON source = 'patient_assessments' AND written = assessment_category
            UNION ALL
            SELECT 'labs', stay, time, name, lab_value_numeric * factor, low, high FROM blood_labs
        ) WHERE value IS NOT NULL GROUP BY ALL;

        CREATE VIEW measurements AS
        SELECT stay, time, name, value FROM charted WHERE possible
        UNION ALL
        SELECT DISTINCT stay, time, name::measure_name, value FROM (
            UNPIVOT (
                SELECT stay, time, {", ".join(VENTILATOR_COLUMNS)},
                    CASE WHEN peep_obs > peep_set THEN peep_obs - peep_set WHEN peep_obs <= peep_set THEN 0 END
                        AS auto_peep,
                    CASE WHEN mode IN ('ps_or_cpap', 't_piece') OR device = 't_piece'
                        THEN 1000 * resp_rate_obs / tidal_volume_obs END AS rsbi
                FROM respiratory)
            ON COLUMNS(* EXCLUDE (stay, time)) INTO NAME name VALUE value)""")
    _count_problems(checks)


def _setting(name: str) -> str:
    return "CASE WHEN fio2_set > 1 THEN fio2_set / 100 ELSE fio2_set END" if name == "fio2_set" else name


def _possible(name: str, value: str) -> str:
    low, high = MEASURES[name].range
    return f"CASE WHEN rounded({value}) BETWEEN {low} AND {high} THEN rounded({value}) END"


def _measure_table() -> pd.DataFrame:
    rows = [
        (measure.table, spelling(written), name, *measure.range)
        for name, measure in MEASURES.items()
        for written in (name, *measure.also)
    ]
    return pd.DataFrame(rows, columns=["source", "written", "name", "low", "high"])


def _lab_unit_table() -> pd.DataFrame:
    """A result with no unit is in the unit that CLIF prescribes."""
    rows = [
        (name, spelling(unit.replace("µ", "u")), factor)
        for name, measure in MEASURES.items()
        for unit, factor in ({"": 1, measure.unit: 1} | measure.units).items()
    ]
    return pd.DataFrame(rows, columns=["lab", "unit", "factor"]).drop_duplicates()


def _count_problems(checks: Checks) -> None:
    table = "respiratory_support"
    count_unknown(checks, table, "device_category", "device", "These rows say neither on nor off.", "warning")
    count_unknown(checks, table, "mode_category", "mode", "Taken as missing.", "note")
    checks.count(table, f"{table} WHERE device_category IS NULL", "no device", "These rows say neither on nor off.")
    checks.count(table, f"{table} WHERE fio2_set BETWEEN 21 AND 100", "FiO2 as a percentage", "Divided by 100.")
    impossible = " UNION ALL ".join(
        f"SELECT {literal(name)} AS name FROM {table} "
        f"WHERE {name} IS NOT NULL AND {_possible(name, _setting(name))} IS NULL"
        for name in VENTILATOR_COLUMNS
    )
    checks.count_by(table, f"({impossible})", "name", "impossible values", "Taken as missing.")
    repeats = scalar(checks.connection, f"SELECT (SELECT count(*) FROM {table}) - count(*) FROM respiratory")
    checks.add(table, "duplicates", "Counted once.", repeats)

    for table, column, unused in (
        ("vitals", "vital_category", _UNUSED_VITALS),
        ("labs", "lab_category", ("",)),
        ("patient_assessments", "assessment_category", _TRIAL_CATEGORIES),
    ):
        rows = f"charted WHERE source = '{table}'"
        checks.count_by(table, f"{rows} AND NOT possible", "name::VARCHAR", "impossible values", "Taken as missing.")
        checks.count(
            table, f"(SELECT unnest(range(copies - 1)) FROM {rows} AND copies > 1)", "duplicates", "Counted once."
        )
        others = (
            f"raw_{table} WHERE {column} NOT IN ({literals(unused)}) "
            f"AND {column} NOT IN (SELECT written FROM measure WHERE source = '{table}')"
        )
        checks.count_by(table, others, column, "categories that are unknown or that no model uses", "Left out.")
    checks.count_by(
        "labs",
        "blood_labs WHERE factor IS NULL",
        "name || ' in ' || reference_unit",
        "unknown units",
        "Left out, since a unit is never guessed.",
        "warning",
    )
