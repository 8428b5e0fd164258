"""Choosing a note reader."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from .schema import Reader


class ReaderSettings(BaseModel):
    """Which reader to use. These are stored with a site, so they never hold a key."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    reader: Literal["rules", "endpoint", "local"] = "rules"
    url: str | None = None
    model: str | None = None
    concurrency: int = Field(default=8, ge=1, le=256)
    vocabulary: Path | None = None


def open_reader(settings: ReaderSettings, cache_file: Path | None = None) -> Reader:
    """The reader that `settings` describe. Language models keep their answers in `cache_file`."""
    from .rules import RuleReader

    return RuleReader(settings.vocabulary)
