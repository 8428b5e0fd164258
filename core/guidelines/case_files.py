"""Files of cases, one JSON object to a line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from .. import limits
from ..errors import UserError
from ..records.encodings import codec, wrong_encoding
from .case import LIMITS, Case


def read_cases(path: Path, encoding: str | None = None) -> Iterator[Case | UserError]:
    """Each line's case, or what is wrong with that line."""
    limits.check_size(path, limits.TABLE_BYTES)
    lines_by_id: dict[str, int] = {}
    try:
        with path.open(encoding=codec(encoding)) as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                try:
                    case = _case(line)
                    if (first := lines_by_id.setdefault(case.id, number)) != number:
                        raise UserError(f"id: the same as on line {first}.")
                    yield case
                except UserError as error:
                    yield UserError(f"{path.name}, line {number}: {error}")
    except UnicodeError:
        raise wrong_encoding(path.name, encoding) from None


def _case(line: str) -> Case:
    limits.check_bytes("the line", len(line), limits.ROW_BYTES)
    try:
        fields = json.loads(line, object_pairs_hook=_each_key_once)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise UserError("not a JSON object. Write one case to a line.")
    fields.pop("expected", None)
    try:
        return Case.model_validate(fields)
    except ValidationError as error:
        raise UserError(" ".join(dict.fromkeys(map(_problem, error.errors()[:5])))) from None


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise UserError(f"{_shown(key)}: given twice.")
        fields[key] = value
    return fields


def _problem(error: Any) -> str:
    """Names the field, and never its value."""
    key, kind = str(next(iter(error["loc"]), "a key")), error["type"]
    if kind == "extra_forbidden":
        return f"{_shown(key)}: not a known key."
    if key in LIMITS:
        return f"{key}: give a number from {LIMITS[key][0]} to {LIMITS[key][1]}, or null. Units are never guessed."
    return f"{key}: {'give a list of tags' if kind.startswith(('frozen_set', 'set')) else error['msg']}."


def _shown(key: str) -> str:
    return ascii(key[:40])[1:-1]
