"""Two note readers, judged by how well the same model foresees failure with each one's findings."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ...cohort.criteria import Criteria
from ...cohort.features import features_under
from ...cohort.needed_notes import notes_before
from ...cohort.observations import usable_notes
from ...errors import UserError
from ...notes.schema import Reader, reader_title
from ...storage.jobs import OnStep
from ..cohort import Cohort, TooLittleError
from ..design import paper_matrix
from .comparisons import Pair
from .fitting import logistic_on
from .performance import Record
from .store import FITTING_MODELS, Evaluation

_INPUTS = {"Records + medication + notes": "BMN", "Notes only": "N"}


class ComparedReader(Record):
    """A reader's `title`, and how many of the notes it `failed` on."""

    title: str
    failed: int


class ReaderComparison(Record):
    """Two readers of as many `notes`. Each of `pairs` is a set of inputs, with the gain of `reader` on `baseline`."""

    criteria: Criteria
    reader: ComparedReader
    baseline: ComparedReader
    notes: int
    pairs: list[Pair]


def notes_to_compare(evaluation: Evaluation) -> dict[int, str]:
    """Give by number the notes of the 12 h before each included patient's extubation.

    Raises `UserError` if there are none, or too few patients to compare readers on.
    """
    cohort, records = evaluation.cohort, evaluation.dataset.records
    try:
        cohort.require_learnable(cohort.train)
        cohort.require_testable(cohort.test)
    except TooLittleError as error:
        raise UserError(f"Readers cannot be compared on this cohort. {error}") from None
    usable = usable_notes(records)
    notes = {note: usable[note] for note in notes_before(records, _moments(cohort)) if note in usable}
    if not notes:
        raise UserError("Readers cannot be compared on this cohort: nobody has a note in the 12 h before extubation.")
    return notes


def compare_readers(
    evaluation: Evaluation, notes: Mapping[int, str], reader: Reader, baseline: Reader, on_step: OnStep
) -> ReaderComparison:
    """Fit the paper's logistic regression once with each reader's findings, and judge both on the same test patients.

    Args:
        evaluation: The build and the criteria.
        notes: What `notes_to_compare` gave.
        reader: The reader whose gain is measured.
        baseline: The reader that it is measured against.
        on_step: Told of the progress.
    """
    cohort, titles = evaluation.cohort, _titles([reader, baseline])
    compared, tables = [], []
    for each, title in zip((reader, baseline), titles, strict=True):
        readings = dict(zip(notes, each.read(list(notes.values()), on_step), strict=True))
        problems = [reading.problem for reading in readings.values() if reading.status == "failed"]
        if 2 * len(problems) > len(notes):
            raise UserError(f"{title} failed on {len(problems):,} of {len(notes):,} notes. The first: {problems[0]}")
        compared.append(ComparedReader(title=title, failed=len(problems)))
        on_step("Computing features", 0, 0)
        features = evaluation.dataset.features_as_read(_moments(cohort), notes, readings)
        tables.append(features_under(features, cohort.criteria))
    on_step(FITTING_MODELS, 0, 0)
    pairs = [
        Pair.of(
            name,
            cohort.failed[cohort.test],
            _test_risks(tables[0], groups, cohort),
            _test_risks(tables[1], groups, cohort),
        )
        for name, groups in _INPUTS.items()
    ]
    return ReaderComparison(
        criteria=cohort.criteria, reader=compared[0], baseline=compared[1], notes=len(notes), pairs=pairs
    )


def _moments(cohort: Cohort) -> pd.DataFrame:
    return cohort.table[["stay", "feature_time", "imv_start"]].rename(columns={"feature_time": "time"})


def _test_risks(features: pd.DataFrame, groups: str, cohort: Cohort) -> np.ndarray:
    matrix = paper_matrix(features, groups)
    return logistic_on(matrix, cohort, cohort.train).risk(matrix)[cohort.test]


def _titles(readers: Sequence[Reader]) -> list[str]:
    """One model with other prompts or examples has the same title, so those two are told apart by their place."""
    titles = [reader_title(reader.identity).replace("the rules", "The rules") for reader in readers]
    return titles if titles[0] != titles[1] else [f"{titles[0]}, as changed", f"{titles[1]}, as before"]
