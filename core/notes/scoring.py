"""A reader's answers against labels, as in table 2 of Chaiken et al.

Each finding is a classification in which "not documented" is a class. Recall, precision and F1 are unweighted means
over the classes that the labels or the reader use, with 0 for one that is undefined: scikit-learn's macro average.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..metrics.bootstrap import MIN_PER_CLASS, SAMPLES, Statistic, Weights, as_estimate, resample, tally
from ..metrics.inputs import Floats, Indices
from ..resources import asset_table
from .schema import FINDINGS, Reading

Labels = Mapping[str, str]
Cell = tuple[str | None, str | None]
"""A label and a reader's answer. None is "not documented"."""


@dataclass(frozen=True)
class Score:
    """`interval` is the 95% bootstrap interval over notes: None if all samples agree, as when there is no error."""

    value: float
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Scores:
    recall: Score
    precision: Score
    f1: Score


@dataclass(frozen=True)
class FindingResult:
    """`cells` is the confusion matrix, as the positions of the notes in each cell."""

    cells: dict[Cell, list[int]]
    scores: Scores | None

    @property
    def wrong(self) -> list[int]:
        return sorted(note for (label, answer), notes in self.cells.items() if label != answer for note in notes)


@dataclass(frozen=True)
class Scorecard:
    """`n` notes were read, and those at the positions `failed` were not. `mean` is over the findings with scores."""

    findings: dict[str, FindingResult]
    mean: Scores | None
    n: int
    failed: list[int]

    @property
    def scored(self) -> dict[str, Scores]:
        return {name: result.scores for name, result in self.findings.items() if result.scores}

    @property
    def weakest(self) -> str:
        return min(self.scored.items(), key=lambda item: item[1].f1.value)[0]


def classes(finding: str) -> tuple[str | None, ...]:
    return (*FINDINGS[finding].values, None)


def score_reader(
    labels: Sequence[Labels], readings: Sequence[Reading], *, min_documented: int = MIN_PER_CLASS, seed: int = 0
) -> Scorecard:
    """Failed notes are left out. A finding that under `min_documented` of the rest document has no scores."""
    failed = [position for position, reading in enumerate(readings) if reading.status == "failed"]
    read = [
        (position, given, reading.labels)
        for position, (given, reading) in enumerate(zip(labels, readings, strict=True))
        if reading.status == "ok"
    ]
    # A fixed order, so that the order of a file's lines changes no interval.
    read.sort(key=lambda note: (sorted(note[1].items()), sorted(note[2].items())))
    cells: dict[str, dict[Cell, list[int]]] = {}
    statistics: dict[str, Statistic] = {}
    for name in FINDINGS:
        codes = {cell: code for code, cell in enumerate(product(classes(name), classes(name)))}
        cell_of_note = np.array([codes[given.get(name), found.get(name)] for _, given, found in read], dtype=np.intp)
        cells[name] = {
            cell: sorted(read[note][0] for note in np.flatnonzero(cell_of_note == code)) for cell, code in codes.items()
        }
        if sum(name in given for _, given, _ in read) >= max(min_documented, 1):
            statistics[name] = _macro_averages(cell_of_note, len(classes(name)))
    scores, mean = {}, None
    if statistics:
        *by_finding, mean = _with_intervals(list(statistics.values()), len(read), seed)
        scores = dict(zip(statistics, by_finding, strict=True))
    return Scorecard({name: FindingResult(cells[name], scores.get(name)) for name in FINDINGS}, mean, len(read), failed)


def paper_scores(findings: Collection[str]) -> Scores:
    """The paper's figures for Llama-3-8B on its own 200 test notes, averaged over `findings`."""
    table = asset_table("notes/paper")
    return Scores(*(Score(float(mean)) for mean in np.mean([table[name] for name in findings], axis=0)))


def _macro_averages(cell_of_note: Indices, size: int) -> Statistic:
    count = tally(cell_of_note, size * size)

    def statistic(weights: Weights) -> Floats:
        confusion = count(weights).reshape(size, size, -1)
        right, labelled, answered = confusion.diagonal().T, confusion.sum(axis=1), confusion.sum(axis=0)
        totals = np.stack([labelled, answered, (labelled + answered) / 2])
        shares = np.divide(right, totals, out=np.zeros_like(totals), where=totals > 0)
        return shares.sum(axis=1) / (labelled + answered > 0).sum(axis=0)

    return statistic


def _with_intervals(statistics: list[Statistic], n: int, seed: int) -> list[Scores]:
    """Each statistic's scores and then their mean, all from the same samples."""

    def with_mean(weights: Weights) -> Floats:
        values = np.stack([statistic(weights) for statistic in statistics])
        return np.concatenate([values, values.mean(axis=0, keepdims=True)])

    return [
        Scores(*(_score(limits, n) for limits in row))
        for row in resample(with_mean, n, SAMPLES, seed).transpose(1, 2, 0)
    ]


def _score(value_and_limits: Floats, n: int) -> Score:
    estimate = as_estimate(value_and_limits, n)
    return Score(float(value_and_limits[0]), (estimate.low, estimate.high) if estimate else None)
