"""The `offvent` command. Each command imports what it needs, so that `--help` and mistakes answer at once."""

import gc
import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import click

from ..errors import UserError
from ..redaction import redact_errors
from ..storage.processes import is_command
from .outputs import guard_outputs


def _commands() -> list[click.Command]:
    """Each module of this package lists its own in `__all__`."""
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = [f"{__package__}.{module.name}" for module in modules if module.name != "__main__"]
    found = [getattr(module, name) for module in map(import_module, names) for name in getattr(module, "__all__", ())]
    return [guard_outputs(_listed_whole(command)) for command in found]


def _listed_whole(command: click.Command) -> click.Command:
    """Have `--help` wrap each command's first sentence, which click would otherwise cut short."""
    command.short_help = command.get_short_help_str(limit=sys.maxsize)
    for subcommand in getattr(command, "commands", {}).values():
        _listed_whole(subcommand)
    return command


@click.group(commands=_commands())
@click.version_option(package_name="offvent")
def offvent() -> None:
    """Extubation-failure risk from an ICU's own records. Research software, not a medical device."""


def main(arguments: list[str] | None = None) -> int:
    """A mistake ends in one line on stderr, with no traceback."""
    os.umask(0o077)
    try:
        return offvent.main(arguments, prog_name="offvent", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        return 2
    except click.ClickException as error:
        problem, code = error.format_message(), 2
    except UserError as error:
        problem, code = str(error), 1
    except OSError as error:
        problem, code = f"{error.filename or 'A file'} cannot be used: {error.strerror or error}.", 1
    except click.Abort:
        problem, code = "Stopped.", 130
    click.echo(f"offvent: {' '.join(problem.split())}", err=True)
    return code


def run() -> None:
    """As a program, whose stderr may end up in a scheduler's log or mail."""
    redact_errors()
    is_command.set()
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    code = main()
    gc.freeze()  # Or Python would search all of them for cycles on its way out.
    sys.exit(code)
