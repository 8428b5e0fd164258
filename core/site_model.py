"""A site's last model to earn a probability. It serves later exports that are too small to train on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from .cohort.criteria import Criteria
from .cohort.dataset import Dataset
from .risk.model import RiskModel
from .risk.training import Training
from .workspace import write_text


class Provenance(BaseModel):
    """What a model's inputs mean. A model is fed only by an export with the same."""

    simulated: bool
    reader: str
    doses: str
    criteria: Criteria

    @classmethod
    def of(cls, dataset: Dataset, criteria: Criteria) -> Self:
        manifest = dataset.manifest
        return cls(simulated=dataset.simulated, reader=manifest.reader, doses=manifest.doses, criteria=criteria)


class _Stored(BaseModel):
    provenance: Provenance
    model: RiskModel


_MISMATCHES = {
    "simulated": "simulated and real patients never share one",
    "reader": "it had another note reader",
    "doses": "it had other dose equivalents",
    "criteria": "it had other criteria",
}


@dataclass(frozen=True)
class SiteModel:
    path: Path

    def update(self, training: Training, provenance: Provenance) -> None:
        """A full export that earns no probability also ends the earlier model's."""
        if training.model:
            write_text(self.path, _Stored(provenance=provenance, model=training.model).model_dump_json())
        elif not training.too_few:
            self.path.unlink(missing_ok=True)

    def choose(self, training: Training, provenance: Provenance) -> tuple[RiskModel | None, str | None]:
        """The model for an export, and what to say if it is not the export's own."""
        if not (training.too_few and self.path.exists()):
            return training.model, training.why_not
        earlier = _Stored.model_validate_json(self.path.read_bytes())
        for name, why in _MISMATCHES.items():
            if getattr(earlier.provenance, name) != getattr(provenance, name):
                return None, f"{training.why_not} The site's earlier model is not used: {why}."
        return earlier.model, "This export is too small to train on, so the site's earlier model is used."
