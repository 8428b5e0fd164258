"""A site's saved cohort definitions, and which of them have been tried on its test patients."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from .cohort.criteria import PRESETS, Criteria
from .errors import UserError
from .workspace import digest, write_text

_BUILT_IN = ("paper", "bedside")
_MAX_NAME = 60


class _Named(BaseModel):
    name: str
    criteria: Criteria


@dataclass(frozen=True)
class SavedCriteria:
    folder: Path

    def all(self) -> dict[str, Criteria]:
        """The paper's and the bedside's, then the site's own by name."""
        saved = [_Named.model_validate_json(path.read_bytes()) for path in self.folder.glob("saved/[!.]*.json")]
        own = {entry.name: entry.criteria for entry in sorted(saved, key=lambda entry: entry.name)}
        return {name: PRESETS[name] for name in _BUILT_IN} | own

    def save(self, name: str, criteria: Criteria) -> None:
        name = name.strip()
        if not 0 < len(name) <= _MAX_NAME:
            raise UserError(f"Give the criteria a name of up to {_MAX_NAME} characters.")
        if self.all().get(name, criteria) != criteria:
            raise UserError("Other criteria are saved under that name: choose another.")
        write_text(
            self.folder / "saved" / f"{digest(name)}.json", _Named(name=name, criteria=criteria).model_dump_json()
        )

    def file(self, criteria: Criteria) -> Path:
        """A file to give a background command as `--criteria`."""
        return self._store("files", criteria)

    def record_test(self, criteria: Criteria) -> None:
        """Call before figures on the test patients are worked out."""
        self._store("tested", criteria)

    def tested(self) -> int:
        """How many definitions have been tried on the test patients. Each one makes a good figure likelier by luck."""
        return len(list(self.folder.glob("tested/[!.]*.json")))

    def _store(self, kind: str, criteria: Criteria) -> Path:
        text = criteria.model_dump_json(indent=2)
        path = self.folder / kind / f"{digest(text)}.json"
        write_text(path, text)
        return path
