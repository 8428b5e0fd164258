"""One server's state: what it accepts, and whether a fault is its own or a question's."""

import re
import secrets
from dataclasses import replace

import anyio
from pydantic import ValidationError

from .address import KEY_VARIABLE, Address
from .protocol import RETRIES, Completion, Dialect, Fault, as_fault, open_api
from .questions import (
    NOT_A_COMPLETION,
    REFUSED,
    SHORTENED,
    TOO_LONG,
    Answer,
    EndpointError,
    Failure,
    Question,
    object_schema,
)

REQUEST_DEADLINE_S = 600
REASONING_TOKENS = 8000

_ABOUT_CONTEXT = re.compile(r"context[ _](length|size|window)|too long|too many tokens|maximum model length", re.I)
# A prompt of this length fits 2,048 tokens, the smallest context that servers default to.
_SAFE_PROMPT_BYTES = 5000
_MOST_BYTES_PER_TOKEN = 4.5
_PADDING_WORDS = 100
_GREETING = Question("Reply in JSON.", 'Reply {"ready": true}', object_schema({"ready": {"type": "boolean"}}), 64)


class Session:
    def __init__(self, address: Address, model: str) -> None:
        self.api = open_api(address)
        self.model = model
        self._address = address
        self._listed: list[str] = []
        self._dialect = Dialect()
        self._greeting_lock = anyio.Lock()
        # The longest prompt known to arrive whole, by whether its token count looked odd.
        self._whole_bytes = {False: _SAFE_PROMPT_BYTES, True: 0}

    async def open(self) -> None:
        import httpx2
        import openai

        try:
            listing = await self.api.get("/models", cast_to=httpx2.Response, options={"max_retries": 0, "timeout": 20})
            self._listed = [str(entry["id"]) for entry in listing.json()["data"]]
        except openai.APIConnectionError as error:
            raise self._stop(as_fault(error)) from None
        except openai.APIStatusError as error:
            # Some servers and keys may chat but not list.
            if not self.model and error.status_code != 404:
                raise self._stop(as_fault(error)) from None
        except (ValueError, LookupError, TypeError):
            pass
        if not self.model:
            if len(self._listed) != 1:
                raise EndpointError(f"Name the model to use at {self._address.base_url}. {self._choices()}")
            self.model = self._listed[0]
        if self.model not in self._listed:
            await self._greet(RETRIES)

    async def answer(self, question: Question) -> Answer:
        while True:
            dialect = self._dialect
            result = await self._post(question, RETRIES)
            if isinstance(result, Fault):
                failure = await self._explain(result, dialect)
                if failure:
                    return failure
            elif result.cut_off_reasoning and not dialect.reasoning_tokens:
                self._dialect = replace(self._dialect, reasoning_tokens=REASONING_TOKENS)
            else:
                return await self._check_whole(question, result.prompt_tokens) or result.answer(question.schema)

    async def _post(self, question: Question, retries: int) -> Completion | Fault:
        import httpx2
        import openai

        body = {"model": self.model, "messages": question.messages, **self._dialect.parameters(question)}
        try:
            with anyio.fail_after(REQUEST_DEADLINE_S):
                response = await self.api.post(
                    "/chat/completions", cast_to=httpx2.Response, body=body, options={"max_retries": retries}
                )
        except (openai.APIError, TimeoutError) as error:
            return as_fault(error)
        try:
            return Completion.model_validate_json(response.content)
        except ValidationError:
            return Fault(200, "")

    async def _explain(self, fault: Fault, dialect: Dialect) -> Failure | None:
        """Blame the question, or raise if the server is at fault, or return None if it is worth asking again."""
        if fault.status == 200:
            return Failure(NOT_A_COMPLETION)
        if fault.status == 413 or (fault.status in (400, 422, 500) and _ABOUT_CONTEXT.search(fault.detail)):
            return Failure(TOO_LONG)
        if fault.status == 400 and "content_filter" in fault.detail:
            return Failure(REFUSED)
        async with self._greeting_lock:
            if self._dialect == dialect:
                await self._greet(retries=1)
        if self._dialect != dialect:
            return None
        return Failure(
            f"The server answered with error {fault.status}." if fault.status else "The server did not reply."
        )

    async def _greet(self, retries: int) -> None:
        """Get a question with no data in it answered, dropping the parameters that the server rejects, or raise."""
        while isinstance(result := await self._post(_GREETING, retries), Fault):
            dialect = self._dialect.avoiding(result.detail)
            if result.status not in (400, 422, 500) or dialect == self._dialect:
                raise self._stop(result)
            self._dialect = dialect
        # llama.cpp answers with the one model it has, whatever the name asked for.
        if self._listed == [result.model] and self.model.lower() not in self._listed[0].lower():
            raise self._stop(Fault(404, ""))

    async def _check_whole(self, question: Question, counted: int) -> Failure | None:
        """A failure if the server dropped part of the prompt, which some do with status 200.

        Its tokenizer is unknown, and a low count may only leave out a cached prefix. So a long prompt, or one with
        an odd count, is sent again behind fresh padding, which no cache holds: if it was whole, the count grows.
        """
        prompt = f"{question.instructions} {question.data}"
        size = len(prompt.encode())
        at_a_usual_limit = (counted + 4) % 512 <= 8
        odd = at_a_usual_limit or counted < size / _MOST_BYTES_PER_TOKEN
        if not counted or size <= self._whole_bytes[odd]:
            return None
        padding = f"{secrets.token_hex(2)}{' pad' * _PADDING_WORDS}\n"
        padded = await self._post(
            replace(question, instructions=padding + question.instructions, max_tokens=16), RETRIES
        )
        if isinstance(padded, Fault):
            # A server that refuses a longer prompt does not shorten them.
            failure = await self._explain(padded, self._dialect)
            return None if failure == Failure(TOO_LONG) else failure
        if padded.prompt_tokens < max(len(prompt.split()), counted + _PADDING_WORDS // 2):
            return Failure(SHORTENED)
        self._whole_bytes[odd] = max(self._whole_bytes[odd], size)
        return None

    def _choices(self) -> str:
        if not self._listed:
            return "The server lists no models: check the URL, which usually ends in /v1."
        more = f" and {len(self._listed) - 20} more" if len(self._listed) > 20 else ""
        return f"The server offers {self._quote(', '.join(self._listed[:20]), 1000)}{more}."

    def _quote(self, server_text: str, limit: int = 200) -> str:
        key = self._address.key_headers()["Authorization"].removeprefix("Bearer ")
        return " ".join(re.sub(r"[^ -~]", " ", server_text.replace(key, "[key]")).split())[:limit]

    def _stop(self, fault: Fault) -> EndpointError:
        url, status, said = self._address.base_url, fault.status, self._quote(fault.detail)
        if status is None:
            message = f"Cannot reach {url} ({said}). Check the URL and that the server is running."
        elif status in (401, 403):
            message = f"{url} refused access (error {status}). Set {KEY_VARIABLE} to a key that it accepts."
        elif 300 <= status < 400:
            message = f"{url} redirects elsewhere, and redirects are not followed. Give the final URL."
        elif status in (400, 404) and (self._listed and self.model not in self._listed):
            message = f"{url} has no model named {self.model}. {self._choices()}"
        elif status == 404 and "model" in said.lower():
            message = f"{url} has no model named {self.model}. Check its name."
        elif status in (200, 404, 405):
            message = f"{url} is not an OpenAI-compatible endpoint. Check the URL, which usually ends in /v1."
        elif status == 429:
            message = f"{url} keeps refusing requests (error 429). Lower the concurrency or check the quota."
        else:
            message = f"{url} fails even on a test request (error {status}: {said}). Check the server and the model."
        return EndpointError(message)
