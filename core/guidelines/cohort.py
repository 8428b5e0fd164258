"""The audit of a whole cohort: a row for each patient, with every verdict and how each pair of them compares."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ..cohort.dataset import Dataset
from ..errors import UserError
from ..storage.cache import cached_table
from ..storage.jobs import OnStep, quietly
from ..storage.workspace import digest
from .catalogue import MODES
from .consultations import case_key, charts_of
from .engine import Alignment, Verdict
from .patient import Patient, patients_at
from .store import AuditStore
from .verdicts import ModelAdvice, between, headline

PAIRS = {
    "model_rules": "Model and rules",
    "model_llm": "Model and language model",
    "rules_llm": "Rules and language model",
    "care_model": "Care given and model",
    "care_rules": "Care given and rules",
    "care_llm": "Care given and language model",
    "model_presumed": "Model and rules, taking acidotic COPD as an exacerbation",
    "care_presumed": "Care given and rules, taking acidotic COPD as an exacerbation",
}
"""Records cannot tell an exacerbation, so the last two show what follows if acidosis in COPD is taken as one."""
KINDS = {
    "contraindicated": "Advice withheld",
    "model_rules": "Model against rules",
    "model_llm": "Model against language model",
    "rules_llm": "Rules against language model",
}
"""The kinds of disagreement, gravest first. A patient is queued under the first that applies."""
ENDED = "ended"
QUEUE_KINDS = KINDS | {ENDED: "Reviewed, with no disagreement now"}

_ANSWERS = ("niv", "hfnc", "preferred")
_RULED = (
    *(f"rules_{name}" for name in _ANSWERS),
    *(f"presumed_{name}" for name in _ANSWERS),
    *("situation", "recommendations", "contraindications", "ruled_out", "provisional", "estimated", "answered"),
    *("hospitalization_id", "case_key"),
)


@dataclass(frozen=True)
class CohortAudit:
    """`advice` has a row for each patient: `stay, time, given, outcome`, and the out-of-fold `advice` and `effect`,
    which are missing if there is no model.
    """

    dataset: Dataset
    advice: pd.DataFrame = field(repr=False)
    store: AuditStore

    @cached_property
    def key(self) -> str:
        moments = pd.util.hash_pandas_object(self.advice[["stay", "time"]], index=False).to_numpy().tobytes()
        return digest(self.dataset.folder.name, moments)

    @property
    def is_ruled(self) -> bool:
        return self._path.exists()

    def rule(self, on_step: OnStep = quietly) -> None:
        """Store what the rules say from the records alone, unless that has been done."""
        if not self.is_ruled:
            self._rulings(on_step)

    def consult(self, on_step: OnStep = quietly) -> int:
        """Ask the language model about each patient who has no opinion. Returns how many still have none."""
        if (consultations := self.store.consultations) is None:
            raise UserError("No language model is configured: set one on the Data page.")
        patients = patients_at(self.dataset, self.advice, self.store.answers, self.store.entries)
        advice = map(out_of_fold_advice, self.advice["advice"], self.advice["effect"])
        step, answered = "Asking the language model", 0
        on_step(step, 0, len(self.advice))
        for done, has_opinion in enumerate(consultations.ask(charts_of(self.dataset, patients, advice)), 1):
            answered += has_opinion
            on_step(step, done, len(self.advice))
        return len(self.advice) - answered

    def table(self) -> pd.DataFrame:
        """As things stand: with clinicians' answers and bedside entries, and the language model's opinions so far."""
        table = self.advice[["stay", "time", "given", "outcome", "advice", "effect"]].reset_index(drop=True)
        ruled = self._rulings()
        answers, entries = self.store.answers, self.store.entries
        entered = entries.findings(dict(zip(ruled["hospitalization_id"], table["stay"], strict=True)))["stay"]
        changed = ruled.index[ruled["hospitalization_id"].isin(list(answers.all())) | table["stay"].isin(entered)]
        for row, patient in zip(changed, patients_at(self.dataset, table.loc[changed], answers, entries), strict=True):
            ruled.loc[row] = _ruled(patient)
        opinions = self.store.consultations.verdicts() if self.store.consultations else {}
        table = pd.concat([ruled.pop("hospitalization_id"), table, ruled], axis="columns")
        compared = [_compared(row, opinions) for row in table.to_dict("records")]
        columns = [*(f"llm_{name}" for name in (*_ANSWERS, "status")), *PAIRS, "disagreement"]
        return table.drop(columns="case_key").join(pd.DataFrame(compared, columns=columns, dtype="str"))

    def _rulings(self, on_step: OnStep = quietly) -> pd.DataFrame:
        def apply_rules() -> pd.DataFrame:
            rows: list[tuple[Any, ...]] = []
            for patient in patients_at(self.dataset, self.advice):
                on_step("Applying the guideline rules", len(rows), len(self.advice))
                rows.append(_ruled(patient))
            return pd.DataFrame(rows, columns=list(_RULED))

        return cached_table(self._path, apply_rules)

    @property
    def _path(self) -> Path:
        return self.dataset.folder / "guidelines" / f"{self.key}.parquet"


def out_of_fold_advice(choice: Any, effect: float, *, leans: bool = False) -> ModelAdvice:
    """Word a past patient's advice. `effect` is the risk under NIV less that under HFNC, as a fraction."""
    if pd.isna(choice):
        return ModelAdvice(None, "There is no model for this cohort.")
    side = "lower" if effect < 0 else "higher"
    summary = f"It puts the risk {abs(100 * effect):.1f} points {side} with NIV than with HFNC."
    return ModelAdvice(choice, summary, label=f"Leans {choice}" * leans)


def queue(table: pd.DataFrame, reviews: pd.DataFrame) -> pd.DataFrame:
    """List the disagreements, gravest first and then where the model feels most strongly.

    Args:
        table: From `CohortAudit.table()`.
        reviews: From `Reviews.table()`.

    Returns:
        Rows of `table`, with their number of `reviews`. A reviewed patient who is no longer in disagreement comes
        last, under the kind `ENDED`.
    """
    keys = ["hospitalization_id", "time"]
    counts = reviews[~reviews["superseded"]].groupby(keys).size().to_dict()
    queued = table.assign(reviews=[counts.get(key, 0) for key in zip(*(table[name] for name in keys), strict=True)])
    queued = queued[queued["disagreement"].notna() | (queued["reviews"] > 0)].fillna({"disagreement": ENDED})
    order = {"kind": queued["disagreement"].map(list(QUEUE_KINDS).index), "strength": -queued["effect"].abs()}
    return queued.loc[pd.DataFrame(order).sort_values(list(order), kind="stable").index]


def headlines(table: pd.DataFrame, source: str) -> pd.Series:
    """The verdicts of "rules" or "llm" in words, for the rows that have one."""
    answers = table[[f"{source}_{name}" for name in ("niv", "hfnc", "preferred")]].dropna()
    return pd.Series([headline(Verdict(*row)) for row in answers.itertuples(index=False)], answers.index, dtype="str")


def _ruled(patient: Patient) -> tuple[Any, ...]:
    ruling, presumed = patient.ruling, patient.likely_alternatives.get("copd_exacerbation")
    return (
        *vars(ruling.verdict).values(),
        *vars((presumed if presumed and presumed.verdict.niv == "yes" else ruling).verdict).values(),
        f"Cannot rule in or out: {ruling.situation}" if ruling.missing else ruling.situation,
        " ".join(ruling.rules),
        " ".join(ruling.contraindications),
        " ".join(mode for mode in MODES if patient.shown(mode).withheld),
        bool(ruling.provisional),
        bool(patient.estimates),
        patient.has_answers,
        patient.recorded.hospitalization_id,
        case_key(patient),
    )


def _compared(row: dict[str, Any], opinions: dict[str, Verdict | None]) -> dict[str, Any]:
    advice, given, llm = row["advice"], row["given"], opinions.get(row["case_key"])
    rules, presumed = (Verdict(*(row[f"{source}_{name}"] for name in _ANSWERS)) for source in ("rules", "presumed"))
    pairs: dict[str, Alignment] = {
        "model_presumed": presumed.alignment(advice),
        "care_presumed": presumed.alignment(given),
        "model_rules": rules.alignment(advice),
        "care_model": "undetermined" if advice not in MODES else "aligned" if advice == given else "not_aligned",
        "care_rules": rules.alignment(given),
    }
    if llm:
        pairs |= {
            "model_llm": llm.alignment(advice),
            "rules_llm": between(rules, llm),
            "care_llm": llm.alignment(given),
        }
    if pd.isna(advice):
        pairs = {pair: alignment for pair, alignment in pairs.items() if "model" not in pair}
    said = {f"llm_{name}": answer for name, answer in vars(llm).items()} if llm else {}
    status = "ok" if llm else "failed" if row["case_key"] in opinions else "not_asked"
    disagreement = next(_disagreements(advice, llm, pairs, row["ruled_out"].split()), None)
    return {**said, "llm_status": status, **pairs, "disagreement": disagreement}


def _disagreements(
    advice: str, llm: Verdict | None, pairs: dict[str, Alignment], ruled_out: Sequence[str]
) -> Iterator[str]:
    if any(mode == advice or (llm and llm.preferred in (mode, "either")) for mode in ruled_out):
        yield "contraindicated"
    for pair in KINDS:
        if pairs.get(pair) == "not_aligned" and (advice in MODES or pair == "rules_llm"):
            yield pair
