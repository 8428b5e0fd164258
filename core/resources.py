"""Files that ship with offvent."""

import hashlib
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
ASSETS = ROOT / "assets"
PROMPTS = ROOT / "prompts"
_BUILD_SOURCES = (
    "records/*.py",
    "cohort/*.py",
    *(f"risk/{name}.py" for name in ("boosting", "design", "logistic", "model", "scorers", "training", "tuning")),
)
_BUILD_TABLES = ("categories", "diagnoses", "measurements", "published")


@cache
def asset_table(name: str) -> dict[str, Any]:
    """The contents of `assets/<name>.toml`, shared between callers: do not change them."""
    return tomllib.loads((ASSETS / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def source_digest() -> str:
    """Changes with the code or tables that a build depends on, so that an upgrade never shows an outdated one."""
    sources = [path for pattern in _BUILD_SOURCES for path in (ROOT / "core").glob(pattern)]
    files = sorted(sources) + [ASSETS / f"{name}.toml" for name in _BUILD_TABLES]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:8]
