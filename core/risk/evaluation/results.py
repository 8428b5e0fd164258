"""What an evaluation has found so far."""

from dataclasses import dataclass

from ...cohort.criteria import Criteria
from .catalogue import MODELS
from .comparisons import Agreement, NoteValue
from .disclosure import any_small
from .importance import Inputs
from .judging import Judged
from .performance import Record
from .transport import Hospitals, OverTime, Subgroups


class Missing(Record):
    """Stands for a result that the data cannot give, or that is still `pending`. `why` holds no count."""

    why: str
    pending: bool = False


PENDING = Missing(why="Still being worked out.", pending=True)


class Sizes(Record):
    """Each pair is of failures and successes."""

    train: tuple[int, int]
    test: tuple[int, int]
    noted_test: tuple[int, int]
    has_notes: bool


@dataclass(frozen=True)
class Results:
    """Aggregates only, though with exact counts.

    Tables and figures made from `shareable` results hide counts under 10, and whatever would give one away.
    """

    criteria: Criteria
    sizes: Sizes
    models: dict[str, Judged | Missing]
    notes: NoteValue | Missing
    agreement: Agreement | Missing
    subgroups: Subgroups | Missing
    time: OverTime | Missing
    hospitals: Hospitals | Missing
    coefficients: Inputs | Missing
    shap: Inputs | Missing
    shareable: bool = False

    @property
    def judged(self) -> dict[str, Judged]:
        return {name: found for name, found in self.models.items() if isinstance(found, Judged)}

    @property
    def lead(self) -> str | None:
        """The model of the headline and the subgroups: the default, or the nearest that could be fitted."""
        for name in ("default", "lr_bmn", "lr_bm", "published"):
            if isinstance(found := self.models[name], Judged):
                return name
            if found.pending:
                break
        return None

    @property
    def why_not(self) -> str | None:
        """Set when the cohort is too small for any figure to be shown."""
        sizes = self.sizes
        failures, successes = (train + test for train, test in zip(sizes.train, sizes.test, strict=True))
        if not failures + successes:
            return "No patient meets these criteria, so there is nothing to evaluate."
        if not any_small(*sizes.test) and not (self.shareable and any_small(*sizes.train)):
            return None
        if not failures and not self.shareable:
            return "Nobody in this cohort failed extubation, so no model can be fitted or judged."
        return (
            "Too few patients to judge a model. Any figure would be mostly chance without at least 10 failures and "
            "10 successes among the test patients, a fifth of the cohort, and as many to learn from."
        )

    def hides_counts(self, name: str) -> bool:
        """Whether a model's figures would give away a small number of test patients without a note."""
        without = (total - noted for total, noted in zip(self.sizes.test, self.sizes.noted_test, strict=True))
        return self.shareable and MODELS[name].among_noted and any_small(*self.sizes.noted_test, *without)
