"""The patients who meet one set of criteria, as models learn from them and are judged on them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ..cohort.criteria import Criteria
from ..cohort.predictors import NOTE_CODES, predictor_names
from ..cohort.selection import included
from ..metrics import MIN_PER_CLASS
from ..models.tuning import why_no_model
from .design import has_note_findings, paper_matrix
from .training import MIN_FAILURES

NO_NOTES = (
    "No training patient has a noted or charted finding in the 12 h before extubation, or most notes are unread, "
    "so no model here uses notes."
)
_WORTH_WORKERS = 1500
_MOST_WORKERS = 4  # Each holds the table of stays.


class TooLittleError(Exception):
    """Why the data cannot give a result. The text may leave the hospital, so it holds no count of patients."""


@dataclass(frozen=True, eq=False)
class Cohort:
    """The stays that meet some criteria, with their outcomes, folds and the paper's inputs.

    Args:
        table: A row for each stay, as `selection.included` gives them.
        criteria: The criteria that selected and labelled the stays.
    """

    table: pd.DataFrame = field(repr=False)
    criteria: Criteria

    @classmethod
    def training(cls, stays: pd.DataFrame, criteria: Criteria) -> Self:
        """Select the training patients alone, from the table of ventilated `stays`.

        Only the columns that the cohort explorer needs are kept, because it holds a dozen cohorts in memory.
        """
        kept = [
            "split",
            "fold",
            "failed",
            "hours_to_failure",
            "failure_kind",
            "imv_hours",
            "sex",
            "race_ethnicity",
            "recent_notes",
        ]
        kept += ["recent_charted_findings", "age", *(f"{name}_level" for name in NOTE_CODES), *predictor_names("BMN")]
        return cls(included(stays, criteria, "train", list(dict.fromkeys(kept))), criteria)

    def __len__(self) -> int:
        return len(self.table)

    def where(self, keep: np.ndarray) -> Self:
        """Give the cohort of the rows where `keep` is true."""
        return type(self)(self.table[keep], self.criteria)

    def within(self, window_hours: float) -> Self:
        """Give the same patients, with only the failures of a shorter window, in hours."""
        table = self.table.assign(failed=self.table["hours_to_failure"] <= window_hours)
        return type(self)(table, self.criteria.changed(window_hours=window_hours))

    @cached_property
    def matrix(self) -> pd.DataFrame:
        return paper_matrix(self.table)

    @cached_property
    def failed(self) -> np.ndarray:
        return self.table["failed"].to_numpy(bool)

    @property
    def failures(self) -> int:
        return int(self.failed.sum())

    @cached_property
    def folds(self) -> np.ndarray:
        return self.table["fold"].to_numpy()

    @cached_property
    def train(self) -> np.ndarray:
        return (self.table["split"] == "train").to_numpy()

    @property
    def test(self) -> np.ndarray:
        return ~self.train

    @property
    def noted(self) -> np.ndarray:
        """Whether each patient had a note or a charted finding in the 12 h before extubation."""
        return (self.table["recent_notes"] + self.table["recent_charted_findings"] > 0).to_numpy()

    @cached_property
    def has_notes(self) -> bool:
        return has_note_findings(self.table[self.train])

    @property
    def full_model(self) -> str:
        """The paper's best model, or what is left of it without notes."""
        return "lr_bmn" if self.has_notes else "lr_bm"

    @property
    def hours(self) -> np.ndarray:
        """The times at which failure curves are drawn."""
        return np.linspace(0, self.criteria.window_hours, 15)

    def among(self, noted_only: bool) -> np.ndarray:
        return self.noted | (not noted_only)

    def outcomes(self, rows: np.ndarray) -> tuple[int, int]:
        """Failures and successes."""
        return int((self.failed & rows).sum()), int((~self.failed & rows).sum())

    def why_no_model(self) -> str | None:
        """Say why the training patients can give no model, with no count, so that the text can be exported."""
        if not self.train.any():
            return "No training patient meets these criteria, so there is no failure rate and no model."
        return why_no_model(self.failed[self.train], self.folds[self.train])

    def cautions(self) -> list[str]:
        """What a reader must know before trusting this cohort's figures."""
        if why := self.why_no_model():
            return [why]
        cautions = []
        if min(self.outcomes(self.train)) < MIN_FAILURES:
            cautions.append(
                f"With under {MIN_FAILURES} failures or successes to learn from, the model is unstable: "
                "its AUROC may flatter it, and its coefficients' ranks mean little."
            )
        if not self.has_notes:
            cautions.append("These patients have no note findings, so the models use records and medication alone.")
        return cautions

    def worker_count(self) -> int:
        """Say among how many processes to share many slow fits. A small cohort does not repay starting a second."""
        from joblib import cpu_count  # type: ignore[import-untyped, unused-ignore]

        return min(cpu_count(), _MOST_WORKERS) if self.train.sum() >= _WORTH_WORKERS else 1

    def can_learn_from(self, rows: np.ndarray) -> bool:
        return not why_no_model(self.failed[rows], self.folds[rows])

    def require_learnable(self, rows: np.ndarray) -> None:
        if why := why_no_model(self.failed[rows], self.folds[rows]):
            raise TooLittleError(why)

    def require_testable(self, rows: np.ndarray, who: str = "The test patients") -> None:
        if min(self.outcomes(rows)) < MIN_PER_CLASS:
            raise TooLittleError(
                f"{who} hold too few failures or successes to judge a model by: {MIN_PER_CLASS} of each are needed."
            )

    def require_notes(self) -> None:
        if not self.has_notes:
            raise TooLittleError(NO_NOTES)
