"""The one error that pages and commands show to the user."""

from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from pydantic import ValidationError


class UserError(Exception):
    """A mistake that the user can put right.

    The message is one line that names the cause and the fix. It never holds a patient's data.
    """

    @classmethod
    def invalid(cls, subject: str, error: "ValidationError") -> Self:
        """The first thing that pydantic found wrong with `subject`, without the value."""
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        return cls(f"{subject}: {where}{': ' if where else ''}{first['msg']}.")
