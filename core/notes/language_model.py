"""Dialogues with whichever language model the settings name: one on a server, or one in this process."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from ..errors import UserError
from ..llm import Address, Dialogue, connect
from .endpoint import as_user_error
from .local import DEFAULT_MODEL
from .readers import ReaderSettings

if TYPE_CHECKING:
    from .decoding import LocalModel

Converse = Callable[[Iterable[tuple[Any, Dialogue[Any]]]], Iterator[tuple[Any, Any]]]


@contextmanager
def conversing(settings: ReaderSettings) -> Iterator[Converse]:
    """Yields a function from (key, dialogue) pairs to (key, result) pairs, in the order that they finish."""
    if settings.reader == "rules":
        raise UserError("No language model is configured.")
    if settings.reader == "local":
        from .decoding import LocalModel

        yield partial(_in_turn, LocalModel(settings.model or DEFAULT_MODEL))
        return
    with as_user_error(), connect(Address.parse(settings.url), settings.model, settings.concurrency) as client:
        yield client.converse


def _in_turn(model: "LocalModel", dialogues: Iterable[tuple[Any, Dialogue[Any]]]) -> Iterator[tuple[Any, Any]]:
    for key, dialogue in dialogues:
        try:
            question = next(dialogue)
            while True:
                question = dialogue.send(model.reply(question))
        except StopIteration as end:
            yield key, end.value
