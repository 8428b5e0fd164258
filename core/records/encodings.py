"""The encoding of a text file, which is UTF-8 unless the user names another."""

import codecs

from ..errors import UserError

ENCODINGS = {
    "utf-8": "UTF-8",
    "cp1252": "Windows-1252 (Excel's plain CSV)",
    "utf-16": "UTF-16 (Excel's Unicode text)",
}


def encoding_name(written: str | None) -> str:
    """Python's own name for an encoding."""
    try:
        "a".encode(written or "utf-8")
        return codecs.lookup(written or "utf-8").name.removesuffix("-sig")
    except (LookupError, ValueError):
        raise UserError(f"{written} is not a text encoding: give one such as utf-8, windows-1252 or utf-16.") from None


def codec(encoding: str | None) -> str:
    """What to open a file with, so that a byte-order mark is not taken for text."""
    name = encoding_name(encoding)
    return "utf-8-sig" if name == "utf-8" else name


def wrong_encoding(file: str, encoding: str | None) -> UserError:
    name = encoding_name(encoding)
    return UserError(
        f"{file} is not {ENCODINGS.get(name, name).split(' (')[0]} text: save it as CSV UTF-8, or name its encoding "
        "with --encoding or under Text encoding (windows-1252 for Excel's plain CSV, utf-16 for its Unicode text)."
    )
