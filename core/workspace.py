"""The private folder that holds all that offvent writes, and how files are written safely."""

import hashlib
import hmac
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock

from .errors import UserError

FORMAT_VERSION = 1
WORKSPACE_VARIABLE = "OFFVENT_WORKSPACE"


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A temporary name to write a file or folder under. It becomes `path` only if all goes well."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{secrets.token_hex(4)}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        if str(error.filename) == str(draft):
            error.filename = str(path)
        raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def full_path(path: Path | str) -> Path:
    """A path as someone typed it. `Path.expanduser` would raise on a `~name` that is no user's."""
    return Path(os.path.expanduser(path)).resolve()  # noqa: PTH111


def digest(*parts: object) -> str:
    """A short name for whatever these parts determine."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class Workspace:
    """`root`, else the folder in OFFVENT_WORKSPACE, else the user's data folder. Only its owner can read it."""

    def __init__(self, root: Path | str | None = None) -> None:
        chosen = root or os.environ.get(WORKSPACE_VARIABLE) or platformdirs.user_data_dir("offvent", appauthor=False)
        self.root = full_path(chosen)
        if self.root.is_file():
            raise UserError(f"The workspace {self.root} is a file: give a folder.")
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.root.chmod(0o700)
        marker = self.root / "workspace.json"
        if not marker.exists():
            with self.lock():
                if not marker.exists():
                    write_text(marker, json.dumps({"format": FORMAT_VERSION, "secret": secrets.token_hex(32)}))
        stored = json.loads(marker.read_bytes())
        if stored["format"] > FORMAT_VERSION:
            raise UserError(f"The workspace {self.root} was written by a newer offvent: upgrade, or use another.")
        self._secret = stored["secret"].encode()

    @property
    def sites(self) -> Path:
        return self.root / "sites"

    @property
    def simulated_hospital(self) -> Path:
        return self.root / "simulated-hospital"

    @property
    def note_cache(self) -> Path:
        return self.root / "note-cache.sqlite"

    def lock(self) -> FileLock:
        return FileLock(self.root / "workspace.lock", mode=0o600)

    def token(self, text: str) -> str:
        """Stands for `text` in a URL. It cannot be reversed, or guessed without this workspace."""
        return hmac.digest(self._secret, text.encode(), "sha256").hex()[:20]
