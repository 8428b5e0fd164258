"""Who a visitor is. The access file is read at every check, so a change to it counts at once."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ..errors import UserError
from ..storage.workspace import Workspace
from .claims import Claims, groups_in, has_too_many_groups, is_entra, is_guest
from .policy import FILE_NAME, Policy, SignIn, is_loopback, parse_policy
from .roles import LOCAL_USER, NOBODY, User

FAILURE = "offvent_failure"
"""The cookie's entry for why the last sign-in failed."""


@dataclass(frozen=True)
class Admission:
    """Who a visitor is, or why they are not let in.

    `refusal` tells a visitor with no role why. It is empty for one who has simply not signed in yet.
    """

    user: User = NOBODY
    refusal: str = ""
    can_sign_in: bool = False


@dataclass(frozen=True)
class AccessGate:
    """Decides who each visitor is.

    One for a server's life. `sign_in` is as it was at the start, so that losing the file opens nothing.
    """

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
        """Identify a visitor and find their roles.

        `claims` are those of Streamlit's signed cookie, and `local` says that the visitor is on this machine.
        """
        try:
            policy = self.policy()
        except UserError:
            return Admission(refusal="The access file cannot be read. An admin can run “offvent access” to see why.")
        if (policy and policy.sign_in) != self.sign_in:
            return Admission(refusal="The sign-in settings have changed. An admin must restart offvent.")
        if policy is None:
            return (
                Admission(LOCAL_USER)
                if local
                else Admission(
                    refusal="Sign-in has not been set up, so offvent opens only on the computer that runs it."
                )
            )
        if claims.get("is_logged_in") is not True or _sign_in_of(claims) in self._signed_out:
            return Admission(refusal=claims.get(FAILURE, ""), can_sign_in=True)
        began = claims.get("iat")
        if not isinstance(began, int | float) or time.time() - began > policy.shift_hours * 3600:
            return Admission(refusal=f"A sign-in lasts {policy.shift_hours:g} h, and yours is over.", can_sign_in=True)
        if (person := policy.sign_in.identity(claims)) is None:
            return Admission(refusal=_why_unidentified(policy.sign_in, claims), can_sign_in=True)
        user = User(person, str(claims.get("name") or person), policy.roles_of(person, claims), signed_in=True)
        return Admission(user, "" if user.roles else f"{person} has no role here. {_why_no_role(policy, claims)}")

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


def _why_unidentified(sign_in: SignIn, claims: Claims) -> str:
    if sign_in.identify_by != "email":
        return (
            f"The sign-in service sent no “{sign_in.identify_by}” claim for you. "
            "Ask an admin to check the setting identify_by in the access file."
        )
    if not claims.get("email"):
        cause = "it sent no “email” claim"
    elif "email_verified" in claims or "xms_edov" in claims:
        cause = "it says that yours is not verified"
    else:
        cause = "it sent no “email_verified” claim"
    fix = "identify people by “oid”" if is_entra(claims) else "have it verified there, or identify people by “sub”"
    fix += ", the id of their account"
    return f"The sign-in service gave no verified e-mail address for you: {cause}. An admin can {fix}."


def _why_no_role(policy: Policy, claims: Claims) -> str:
    claim = policy.sign_in.groups_claim
    if not policy.listed_groups():
        return "You are not on the list of users. Ask an admin to add you."
    if is_guest(claims):
        return "A guest account gets no role from its groups. An admin can add you to the list."
    if groups_in(claims, claim) is not None:
        return "Neither you nor any of your groups is on the list. Ask an admin, then sign out and in again."
    if claim == "groups" and has_too_many_groups(claims):
        return "You are in too many groups for the sign-in service to send them. An admin can use app roles instead."
    return f"You are not on the list, and the sign-in service sent no “{claim}” claim for you. Tell an admin."


def _sign_in_of(claims: Claims) -> tuple[Any, ...]:
    return claims.get("sub"), claims.get("iat"), claims.get("nonce")
