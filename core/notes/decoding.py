"""Greedy, batched decoding with transformers, in which a grammar says what may come next."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from jinja2 import TemplateError
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache
from transformers.cache_utils import DynamicLayer

from ..errors import UserError
from ..llm import TOO_LONG, Answer, Failure, Question
from .grammar import JsonGrammar, Writer

_DATA_MARK = "{data}"


@dataclass
class _Row:
    """One reply in the making. `unseen` are its tokens that have not been through the model."""

    writer: Writer
    unseen: list[int]
    allowed: list[int] = field(default_factory=list)
    result: Any = None

    def advance(self, choice: int | None = None) -> None:
        try:
            written, self.allowed = next(self.writer) if choice is None else self.writer.send(choice)
            self.unseen = self.unseen + written
        except StopIteration as end:
            self.result = end.value


class LocalModel:
    """A chat model in this process, on a GPU if there is one."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        on_cpu = self._device.type == "cpu"
        # Most CPUs only emulate half precision.
        self._tokenizer, model = _load(name, torch.float32 if on_cpu else "auto")
        self._model = model.to(self._device).eval()
        self._line_start = self._tokenizer.encode("\n", add_special_tokens=False)
        self._frames: dict[str, tuple[list[int], list[int]]] = {}
        self._prefix_caches: dict[str, Any] = {}
        config = model.config.get_text_config()
        self.context_tokens: int = getattr(config, "max_position_embeddings", self._tokenizer.model_max_length)
        # Padding sits between the shared prefix and the note, which only plain attention can ignore.
        plain = all(type(layer) is DynamicLayer for layer in DynamicCache(config=model.config).layers)
        self.batch_tokens = (12_000 if on_cpu else 32_000) if plain else 0

    def encode(self, text: str, trusted: bool = False) -> list[int]:
        """The tokens of `text` when it continues a prompt. Only trusted text can hold control tokens."""
        # Some tokenizers put a space before whatever starts their input.
        options = {"add_special_tokens": False, "split_special_tokens": not trusted, "verbose": False}
        tokens = self._tokenizer.encode("\n" + text, **options)
        if tokens[: len(self._line_start)] == self._line_start:
            return tokens[len(self._line_start) :]
        return self._tokenizer.encode(text, **options)

    def frame(self, instructions: str) -> tuple[list[int], list[int]]:
        """The tokens that the chat template puts before a question's data, and those between it and the reply."""
        if instructions not in self._frames:
            messages = Question(instructions, _DATA_MARK, {}, 0).messages
            try:
                prompt = self._tokenizer.apply_chat_template(
                    messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
                )
            except (ValueError, TemplateError):
                raise UserError(
                    f"{self._name} has no chat template that takes a system prompt. Choose an instruction-tuned model."
                ) from None
            before, _, after = prompt.rpartition(_DATA_MARK)
            prefix = self._tokenizer.encode(before, add_special_tokens=False, verbose=False)
            self._frames[instructions] = prefix, self.encode(after, trusted=True)
        return self._frames[instructions]

    def answer(self, instructions: str, data: Sequence[list[int]], writers: Sequence[Writer]) -> list[Any]:
        """What each writer returns when the model makes its choices, given the same instructions and its own data."""
        rows = [
            _Row(writer, tokens + self.frame(instructions)[1]) for tokens, writer in zip(data, writers, strict=True)
        ]
        for row in rows:
            row.advance()
        try:
            with torch.inference_mode():
                self._decode(instructions, rows)
        except torch.OutOfMemoryError:
            raise UserError(f"The GPU ran out of memory for {self._name}. Choose a smaller model.") from None
        return [row.result for row in rows]

    def reply(self, question: Question) -> Answer:
        data = self.encode(question.data)
        if sum(map(len, [*self.frame(question.instructions), data])) + question.max_tokens > self._longest_prompt:
            return Failure(TOO_LONG)
        return self.answer(question.instructions, [data], [self._json.write(question.schema)])[0]

    @property
    def _longest_prompt(self) -> int:
        """A model's whole context can be more than memory holds."""
        return min(self.context_tokens, self.batch_tokens or self.context_tokens)

    @cached_property
    def _json(self) -> JsonGrammar:
        ordinary = sorted(set(range(len(self._tokenizer))) - set(self._tokenizer.added_tokens_decoder))
        texts = self._tokenizer.batch_decode([[token] for token in ordinary])
        return JsonGrammar(self.encode, self._tokenizer.decode, dict(zip(ordinary, texts, strict=True)))

    def _decode(self, instructions: str, rows: list[_Row]) -> None:
        prefix = self.frame(instructions)[0]
        if instructions not in self._prefix_caches:
            output = self._model(self._tensor([prefix]), use_cache=True, logits_to_keep=1)
            self._prefix_caches[instructions] = output.cache
        cache = copy.deepcopy(self._prefix_caches[instructions])
        cache.reorder_cache(self._tensor([0] * len(rows)))
        mask = self._tensor([[1] * len(prefix)] * len(rows))
        # The first step pads every row to the longest. Later steps take what the shortest has, and so need no padding.
        width = max(len(row.unseen) for row in rows)
        while True:
            fed = [row.unseen[:width] for row in rows]
            mask = torch.cat([mask, self._tensor([[0] * (width - len(ids)) + [1] * len(ids) for ids in fed])], dim=1)
            logits = self._model(
                self._tensor([[0] * (width - len(ids)) + ids for ids in fed]),
                attention_mask=mask,
                position_ids=mask.cumsum(dim=1)[:, -width:] - 1,
                cache=cache,
                use_cache=True,
                logits_to_keep=1,
            ).logits[:, -1]
            for row, scores in zip(rows, logits, strict=True):
                row.unseen = row.unseen[width:]
                if not row.unseen and row.result is None:
                    row.advance(row.allowed[int(scores[row.allowed].argmax())])
            unfinished = [index for index, row in enumerate(rows) if row.result is None]
            if not unfinished:
                return
            if len(unfinished) < len(rows):
                cache.reorder_cache(self._tensor(unfinished))
                mask, rows = mask[unfinished], [rows[index] for index in unfinished]
            width = min(len(row.unseen) for row in rows)

    def _tensor(self, values: list[Any]) -> Any:
        return torch.tensor(values, device=self._device)


def _load(name: str, dtype: Any) -> tuple[Any, Any]:
    """The tokenizer and the model. The hub is contacted only if they are not on this machine yet."""
    for local_files_only in (True, False):
        options = {"local_files_only": local_files_only, "trust_remote_code": False}
        try:
            model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, use_safetensors=True, **options)
            return AutoTokenizer.from_pretrained(name, **options), model
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0][:200]
    raise UserError(
        f"Cannot load the model {name}. Give a Hugging Face name or a folder, with safetensors weights and no code of "
        f"its own. ({cause})"
    )
