"""Who a visitor is. The access file is read at every check, so a change to it counts at once."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ..errors import UserError
from ..workspace import Workspace
from .policy import FILE_NAME, Policy, SignIn, is_loopback, parse_policy
from .roles import LOCAL_USER, NOBODY, User

Claims = Mapping[str, Any]


@dataclass(frozen=True)
class Admission:
    """`refusal` tells a visitor with no role why. It is empty for one who has simply not signed in yet."""

    user: User = NOBODY
    refusal: str = ""
    can_sign_in: bool = False


@dataclass(frozen=True)
class Gate:
    """One for a server's life. `sign_in` is as it was at the start, so that losing the file opens nothing."""

    path: Path
    sign_in: SignIn | None
    _signed_out: set[tuple[Any, ...]] = field(default_factory=set)

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        path = workspace.root / FILE_NAME
        policy = _read(path)
        return cls(path, policy.sign_in if policy else None)

    def policy(self) -> Policy | None:
        return _read(self.path)

    def check_address(self, address: str | None) -> None:
        if self.sign_in is None and not is_loopback(address):
            raise UserError(
                f"Serving on {address or 'every address'} needs sign-in and a list of roles in {self.path}: "
                "`offvent access --init` starts that file."
            )

    def admit(self, claims: Claims, *, local: bool) -> Admission:
        """`claims` are those of Streamlit's signed cookie, and `local` says that the visitor is on this machine."""
        try:
            policy = self.policy()
        except UserError:
            return Admission(refusal="The access file cannot be read. The command “offvent access” says why.")
        if (policy and policy.sign_in) != self.sign_in:
            return Admission(refusal="The sign-in settings have changed. An admin must restart offvent.")
        if policy is None:
            return Admission(LOCAL_USER) if local else Admission(refusal="Sign-in has not been set up.")
        if claims.get("is_logged_in") is not True or _sign_in_of(claims) in self._signed_out:
            return Admission(can_sign_in=True)
        began = claims.get("iat")
        if not isinstance(began, int | float) or time.time() - began > policy.shift_hours * 3600:
            return Admission(refusal=f"A sign-in lasts {policy.shift_hours:g} h, and yours is over.", can_sign_in=True)
        if (person := policy.sign_in.identity(claims)) is None:
            lacking = policy.sign_in.identify_by.replace("email", "verified e-mail address")
            return Admission(refusal=f"The sign-in service gave no {lacking} for you. Tell an admin.", can_sign_in=True)
        user = User(person, str(claims.get("name") or person), policy.people().get(person, frozenset()), signed_in=True)
        return Admission(user, "" if user.roles else f"{person} has no role here. An admin can give you one.")

    def sign_out(self, claims: Claims) -> None:
        """Ends that sign-in in every tab, and for any copy of its cookie."""
        self._signed_out.add(_sign_in_of(claims))


def _read(path: Path) -> Policy | None:
    if not (path.exists() or path.is_symlink()):
        return None
    try:
        return parse_policy(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None


def _sign_in_of(claims: Claims) -> tuple[Any, ...]:
    return claims.get("sub"), claims.get("iat"), claims.get("nonce")
