"""The models that are compared."""

from dataclasses import dataclass
from typing import Literal

from ...cohort.predictors import predictor_names

Family = Literal["default", "lr", "gb", "cox", "gbs", "published", "checklist"]
HOURS = "H"
_FAMILIES = {
    "default": "Default model",
    "lr": "Logistic",
    "gb": "Boosting",
    "cox": "Cox",
    "gbs": "Survival boosting",
    "published": "Published score",
    "checklist": "Checklist",
}
_GROUPS = {"B": "records", "M": "medication", "N": "notes", HOURS: "hours ventilated"}


@dataclass(frozen=True)
class Model:
    """One that is `among_noted` learns from, and is judged on, patients with a recent note alone."""

    family: Family
    groups: str = ""
    among_noted: bool = False

    @property
    def columns(self) -> list[str]:
        return ["hours_ventilated"] if self.groups == HOURS else predictor_names(self.groups)

    @property
    def is_probability(self) -> bool:
        return self.family not in ("published", "checklist")

    @property
    def needs_notes(self) -> bool:
        """Without notes it would only repeat another model. The survival models have no such twin."""
        return self.among_noted or ("N" in self.groups and self.family in ("lr", "gb"))

    def title(self, has_notes: bool = True) -> str:
        groups = self.groups if has_notes or self.needs_notes else self.groups.replace("N", "")
        inputs = " + ".join(_GROUPS[group] for group in groups) + " only" * (groups in ("N", HOURS))
        return _FAMILIES[self.family] + f": {inputs}" * bool(inputs) + " (patients with a note)" * self.among_noted


_SETS = ("B", "BM", "BN", "BMN")
MODELS = {
    "default": Model("default"),
    **{f"lr_{groups.lower()}": Model("lr", groups) for groups in _SETS},
    **{f"gb_{groups.lower()}": Model("gb", groups) for groups in _SETS},
    "cox_bmn": Model("cox", "BMN"),
    "gbs_bmn": Model("gbs", "BMN"),
    "lr_n": Model("lr", "N"),
    "lr_hours": Model("lr", HOURS),
    "published": Model("published"),
    "checklist": Model("checklist"),
    **{f"lr_{groups.lower()}_noted": Model("lr", groups, among_noted=True) for groups in _SETS},
}
