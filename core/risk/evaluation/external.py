"""Another model's predictions, read from a file and set beside ours on the same test patients."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ... import limits
from ...errors import UserError
from ...metrics import MIN_PER_CLASS, auprc_difference, auroc_difference
from ...records.cells import numbers, tidy_ids
from ...records.source import read_text_table, uploaded
from ..exploration.cells import Score, Table
from .catalogue import MODELS
from .performance import Performance, performance
from .results import Results
from .sections import Row, Section, performance_cells, say_estimate

UPLOADED = "Uploaded model"
_IDS = ("hospitalization_id", "hospitalisation_id", "id", "encounter_id", "hadm_id", "stay_id")
_RISK = re.compile(r"(\w+_)?(risk|prob|proba|probability|pred|prediction|predicted|score|p|y_?hat)(_\w*\W*)?")
_PERCENT = re.compile(r"%|percent|pct")


@dataclass(frozen=True)
class Beside:
    """`models` has both models' figures by title. `matching` says how the file's ids met the cohort's."""

    models: dict[str, Performance]
    section: Section
    matching: str


def read_predictions(content: bytes, name: str, scratch: Path, encoding: str | None = None) -> pd.Series:
    """Risks between 0 and 1 by id, NaN where a row gives none. The file is held briefly in the `scratch` folder."""
    with uploaded(content, name, scratch) as path:
        table = read_text_table(path, encoding=encoding, max_bytes=limits.UPLOAD_BYTES, optional=_IDS)
    if (id_column := next((name for name in _IDS if name in table), None)) is None:
        raise UserError("The file has no id column: give it a header row with the names id and risk, once each.")
    ids = tidy_ids(table[id_column].fillna(""))
    if blank := (ids == "").sum():
        raise UserError(f"The id is blank in {blank:,} of the file's rows: fill it in, or remove them.")
    _refuse_repeats(ids)
    return _risks(table, _risk_column([column for column in table if column != id_column])).set_axis(ids)


def beside(risks: pd.Series, predictions: pd.DataFrame, results: Results, ours: str) -> Beside:
    """`predictions` is `Evaluation.test_predictions`, and `ours` a model of it that learnt from all patients."""
    ids = tidy_ids(predictions["hospitalization_id"])
    if (unpadded := ids.str.replace(r"^0+(?=\d+$)", "", regex=True)).is_unique:
        # Spreadsheets drop leading zeros.
        ids, risks = unpadded, risks.set_axis(risks.index.str.replace(r"^0+(?=\d+$)", "", regex=True))
        _refuse_repeats(risks.index.to_series())
    both = predictions.assign(theirs=ids.map(risks).astype(float)).dropna(subset="theirs")
    matched = int(ids.isin(risks.index).sum())
    matching = f"The file's {len(risks):,} ids match {matched:,} of the {len(predictions):,} test patients"
    if not matched:
        raise UserError(f"{matching}: give each stay's hospitalization_id, as this export has it.")
    matching += f", {matched - len(both):,} of them without a risk." if matched > len(both) else "."
    failed, theirs, our_values = (both[column].to_numpy() for column in ("failed", "theirs", ours))
    if min(failed.sum(), (~failed).sum()) < MIN_PER_CLASS:
        raise UserError(f"{matching} A comparison needs {MIN_PER_CLASS} failures and as many successes among them.")
    judged, rate = results.judged[ours], results.sizes.train[0] / max(sum(results.sizes.train), 1)
    models = {
        UPLOADED: performance(failed, theirs, rate, is_probability=True),
        judged.title: performance(failed, our_values, judged.test.flagging.threshold, MODELS[ours].is_probability),
    }
    gain = auroc_difference(failed, theirs, our_values)
    rows: list[Row] = [
        {"Model": title, **performance_cells(found), "Calibration slope": _slope(found)}
        for title, found in models.items()
    ]
    finding = "The two rank these patients alike."
    if gain:
        verdict = "better than" if gain.low > 0 else "worse than" if gain.high < 0 else "not clearly differently from"
        finding = f"The uploaded model ranks patients {verdict} ours: its AUROC differs by {say_estimate(gain)}."
    if precision := auprc_difference(failed, theirs, our_values):
        finding += f" Its AUPRC differs by {say_estimate(precision)}."
    note = "Both are judged on the same test patients. If the uploaded model learnt from them, its figures flatter it."
    return Beside(models, Section(Table("Beside another model", note, rows), finding), matching)


def _slope(found: Performance) -> Score | str:
    return Score.of(found.reliability.slope, decimals=2) if found.reliability else "–"


def _risk_column(columns: list[str]) -> str:
    for candidates in ([name for name in columns if name == "risk"], list(filter(_RISK.fullmatch, columns)), columns):
        if len(candidates) == 1:
            return candidates[0]
    raise UserError("It is not clear which column of the file holds the risk: name that one risk.")


def _refuse_repeats(ids: pd.Series) -> None:
    if repeats := ids.duplicated().sum():
        raise UserError(f"An earlier row's id is repeated in {repeats:,} of the file's rows: keep one risk per stay.")


def _risks(table: pd.DataFrame, name: str) -> pd.Series:
    risks = numbers(table, name)
    if _PERCENT.search(name) or table[name].str.contains("%").any():
        risks /= 100
    elif risks.min() >= 0 and 1 < risks.max() <= 100:
        raise UserError(
            "Some risks are above 1, so they may be percentages or scores: divide percentages by 100, or name their "
            "column risk_percent."
        )
    if outside := ((risks < 0) | (risks > 1)).sum():
        raise UserError(f"The risk is below 0 or above 100% in {outside:,} of the file's rows: give probabilities.")
    return risks
