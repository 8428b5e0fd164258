"""The one error that pages and commands show to the user."""


class UserError(Exception):
    """A mistake that the user can put right.

    The message is one line that names the cause and the fix. It never holds a patient's data.
    """
