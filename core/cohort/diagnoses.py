"""ICD-9 and ICD-10 codes grouped into conditions."""

import re

import pandas as pd

from ..records.database import Records
from ..resources import asset_table

CONDITIONS = {name: codes for section in asset_table("diagnoses").values() for name, codes in section.items()}


def conditions_of(code: str, version: int) -> list[str]:
    """`code` is upper case and has no dot."""
    key = f"icd{version}"
    return [name for name, codes in CONDITIONS.items() if key in codes and re.match(codes[key], code)]


def store_conditions(records: Records) -> None:
    """Store `conditions`. A code outside every list keeps a row, since it shows that diagnoses are recorded."""
    with records.open("diagnoses") as connection:
        codes = connection.execute("SELECT DISTINCT code, version FROM diagnoses").fetchall()
        rows = [(code, version, name) for code, version in codes for name in conditions_of(code, version) or ["other"]]
        types = {"code": "str", "version": int, "condition": "str"}
        connection.register("grouping_of", pd.DataFrame(rows, columns=list(types)).astype(types))
        query = """SELECT stay, condition, own_bill, min(time) AS time
            FROM diagnoses JOIN grouping_of USING (code, version) GROUP BY ALL"""
        records.write(connection, "conditions", query)
