"""Files that ship with offvent."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
ASSETS = ROOT / "assets"
PROMPTS = ROOT / "prompts"


@cache
def asset_table(name: str) -> dict[str, Any]:
    """The contents of `assets/<name>.toml`, shared between callers: do not change them."""
    return tomllib.loads((ASSETS / f"{name}.toml").read_text(encoding="utf-8"))
