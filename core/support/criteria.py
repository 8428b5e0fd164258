"""The choices that define a comparison of respiratory support: the patients, the two arms and the outcome."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..errors import UserError
from ..storage.workspace import digest
from ..times import format_window
from .advice import MODE_ARMS, OXYGEN, Arms
from .methods import METHODS, EffectMethod, MethodLabel
from .scales import DAYS, RISK, OutcomeScale

Setting = Literal["first", "after_extubation"]
Comparison = Literal["modes", "oxygen"]
Outcome = Literal["imv_or_death", "imv", "death_or_hospice", "ventilator_free_days"]

SETTINGS: dict[Setting, str] = {"first": "First support", "after_extubation": "After extubation"}
COMPARISONS: dict[Comparison, str] = {"oxygen": "More than ordinary oxygen?", "modes": "NIV or HFNC?"}
"""In the order in which a team asks them."""
OUTCOMES: dict[Outcome, str] = {
    "imv_or_death": "Intubation or death",
    "imv": "Intubation",
    "death_or_hospice": "Death or discharge to hospice",
    "ventilator_free_days": "Ventilator-free days",
}
FREE_DAYS = 28
EXTENSION = "Support after extubation is offvent's extension. Lu et al. studied only patients not yet ventilated."


class SupportCriteria(BaseModel):
    """`risk_share` stands in for the gate of Lu et al.: the share kept, of those likeliest to be intubated.

    The `comparison` is of the two modes, NIV and HFNC, or of either with ordinary oxygen. The second is made only
    after extubation, so it sets the `setting`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True)

    setting: Setting = "first"
    outcome: Outcome = "imv_or_death"
    window_hours: float = Field(default=168, gt=0, le=8760)
    risk_share: float = Field(default=1, ge=0.1, le=1)
    tune: bool = False
    # These defaults are not written, so that the keys and files of models stored before the choice stay the same.
    method: EffectMethod = Field(default="hybrid", exclude_if=lambda method: method == "hybrid")
    comparison: Comparison = Field(default="modes", exclude_if=lambda value: value == "modes")

    @model_validator(mode="before")
    @classmethod
    def _oxygen_is_after_extubation(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("comparison") != "oxygen":
            return given
        if given.get("setting") == "first":
            raise ValueError("ordinary oxygen is compared only after extubation, so leave out the setting")
        return {"setting": "after_extubation"} | given

    @classmethod
    def checked(cls, choices: Mapping[str, Any]) -> Self:
        """Make the criteria from a user's `choices`, spelt with dashes or underscores, or raise `UserError`."""
        try:
            return cls.model_validate({k: v.replace("-", "_") if isinstance(v, str) else v for k, v in choices.items()})
        except ValidationError as error:
            raise UserError.invalid("Support", error) from None

    @property
    def key(self) -> str:
        return digest(self.model_dump_json())

    @property
    def is_extension(self) -> bool:
        return self.setting == "after_extubation"

    @property
    def arms(self) -> Arms:
        return OXYGEN if self.comparison == "oxygen" else MODE_ARMS

    @property
    def subject(self) -> str:
        """The choice that is studied, fit for a heading."""
        return "NIV/HFNC or ordinary oxygen" if self.comparison == "oxygen" else "NIV or HFNC"

    @property
    def entry(self) -> str:
        """What the stays that are considered have in common, as the rest of a sentence that begins "12 stays"."""
        if self.comparison == "oxygen":
            return "had an extubation"
        return "started NIV, HFNC or CPAP" + " straight after extubation" * self.is_extension

    @property
    def in_days(self) -> bool:
        """Whether the outcome is a number of days, of which more is better, and not a risk."""
        return self.outcome == "ventilator_free_days"

    @property
    def scale(self) -> OutcomeScale:
        return DAYS if self.in_days else RISK

    @property
    def at_the_bedside(self) -> Self:
        """The nearest choices that the Respiratory support page offers."""
        outcome = self.outcome if self.in_days else "imv_or_death"
        return type(self)(setting=self.setting, comparison=self.comparison, outcome=outcome, method=self.method)

    @property
    def audited(self) -> Self:
        """The choices whose patients the guideline audit takes. It knows only the two modes, and only risks."""
        return self.model_copy(update={"comparison": "modes"} | ({"outcome": "imv_or_death"} if self.in_days else {}))

    @property
    def outcome_label(self) -> str:
        label = OUTCOMES[self.outcome]
        if self.in_days:
            return f"{label} to day {FREE_DAYS}"
        if self.outcome == "death_or_hospice":
            return label
        label = f"Re{label.lower()}" if self.is_extension else label
        return f"{label} within {format_window(self.window_hours)}"

    @property
    def method_label(self) -> MethodLabel:
        return METHODS[self.method]

    @property
    def title(self) -> str:
        """The cohort, the outcome and the model."""
        return f"{self.cohort_title}. Model: {self.method_label.name}"

    @property
    def cohort_title(self) -> str:
        gate = f", the {self.risk_share:.0%} at highest risk" * (self.risk_share < 1)
        arms = f", {self.subject}" * (self.comparison == "oxygen")
        return f"{SETTINGS[self.setting]}{arms}{gate}: {self.outcome_label.lower()}{', tuned' * self.tune}"
