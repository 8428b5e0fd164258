"""Another model's predictions, read from a file and set beside ours on the same test patients."""

import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ...errors import UserError
from ...metrics import MIN_PER_CLASS, auprc_difference, auroc_difference
from ...records.source import open_source, read_text_table
from ..exploration.cells import Score, Table
from .catalogue import MODELS
from .performance import Performance, performance
from .results import Results
from .sections import Row, Section, performance_cells, say_estimate

MAX_MEGABYTES = 50
UPLOADED = "Uploaded model"
_IDS = ("hospitalization_id", "hospitalisation_id", "id", "encounter_id", "hadm_id", "stay_id")
_RISK = re.compile(r"(\w+_)?(risk|prob|proba|probability|pred|prediction|predicted|score|p|y_?hat)(_\w*\W*)?")
_PERCENT = re.compile(r"%|percent|pct")
_NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "none")


@dataclass(frozen=True)
class Beside:
    """`models` has both models' figures by title. `matching` says how the file's ids met the cohort's."""

    models: dict[str, Performance]
    section: Section
    matching: str


def read_predictions(content: bytes, name: str, scratch: Path) -> pd.Series:
    """Risks between 0 and 1 by id, NaN where a row gives none. The file is held briefly in the `scratch` folder."""
    if len(content) > MAX_MEGABYTES * 10**6:
        raise UserError(f"The file is over the limit of {MAX_MEGABYTES} MB: keep only its id and risk columns.")
    with tempfile.TemporaryDirectory(prefix=".upload-", dir=scratch) as folder:
        path = Path(folder) / f"predictions{'.parquet' if name.lower().endswith('.parquet') else '.csv'}"
        path.write_bytes(content)
        id_column = _id_column(path)
        table = read_text_table(path, [id_column]).fillna("")
    ids = _tidy(table[id_column])
    if blank := (ids == "").sum():
        raise UserError(f"The id is blank in {blank:,} of the file's rows: fill it in, or remove them.")
    _refuse_repeats(ids)
    return _risks(table[_risk_column([column for column in table if column != id_column])]).set_axis(ids)


def beside(risks: pd.Series, predictions: pd.DataFrame, results: Results, ours: str) -> Beside:
    """`predictions` is `Evaluation.test_predictions`, and `ours` a model of it that learnt from all patients."""
    ids = _tidy(predictions["hospitalization_id"])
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


def _id_column(path: Path) -> str:
    for name in _IDS:
        with suppress(UserError):
            open_source(path, [name])
            return name
    open_source(path, [])  # A damaged file has a better message than the one below.
    raise UserError("The file has no id column: give it a header row with the names id and risk, once each.")


def _risk_column(columns: list[str]) -> str:
    for candidates in ([name for name in columns if name == "risk"], list(filter(_RISK.fullmatch, columns)), columns):
        if len(candidates) == 1:
            return candidates[0]
    raise UserError("It is not clear which column of the file holds the risk: name that one risk.")


def _tidy(ids: pd.Series) -> pd.Series:
    """Whole-number ids come back from other programs as 123.0."""
    return ids.str.strip().str.replace(r"^(\d+)\.0+$", r"\1", regex=True)


def _refuse_repeats(ids: pd.Series) -> None:
    if repeats := ids.duplicated().sum():
        raise UserError(f"An earlier row's id is repeated in {repeats:,} of the file's rows: keep one risk per stay.")


def _risks(column: pd.Series) -> pd.Series:
    text = column.str.strip()
    given, marked = ~text.str.lower().isin(_NO_VALUE), text.str.endswith("%")
    risks = pd.to_numeric(text.str.removesuffix("%").str.strip().str.replace(",", "."), errors="coerce").astype(float)
    if unread := (given & risks.isna()).sum():
        raise UserError(f"The risk is not a number in {unread:,} of the file's rows: write it like 0.23 or 23%.")
    if _PERCENT.search(str(column.name)) or (marked.any() and marked[given].all()):
        risks /= 100
    elif marked.any():
        raise UserError("Some risks have a % sign and some do not, so their scale is unclear: write them all one way.")
    elif risks.min() >= 0 and 1 < risks.max() <= 100:
        raise UserError(
            "Some risks are above 1, so they may be percentages or scores: divide percentages by 100, or name their "
            "column risk_percent."
        )
    if outside := ((risks < 0) | (risks > 1)).sum():
        raise UserError(f"The risk is below 0 or above 100% in {outside:,} of the file's rows: give probabilities.")
    return risks
