"""The one client for OpenAI-compatible servers: questions in, validated JSON or a stated failure out.

No message from this module holds a key or any part of a question. A server's own words are repeated only when they
answer a request with no data in it.
"""

import ipaddress
import json
import os
import re
import secrets
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import parse_qsl

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal
from pydantic import BaseModel, Field, HttpUrl, ValidationError

if TYPE_CHECKING:
    import openai

KEY_VARIABLE = "OFFVENT_API_KEY"
RETRIES = 5
ATTEMPT_TIMEOUT_S = 300
REQUEST_DEADLINE_S = 600
REASONING_TOKENS = 8000

TOO_LONG = "The prompt is too long for the model's context. Give the model a longer context."
SHORTENED = "The server shortened the prompt. Give the model a longer context."
CUT_OFF = "The model's reply was cut off."
REFUSED = "The model or its content filter refused to answer."
INVALID = "The model's reply is not JSON of the form asked for."
NOT_A_COMPLETION = "The server's reply is not a chat completion."

_AZURE_DOMAINS = (".openai.azure.com", ".openai.azure.us", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_ABOUT_CONTEXT = re.compile(r"context[ _](length|size|window)|too long|too many tokens|maximum model length", re.I)
_TAG_OPENING = re.compile(r"<(?=[^\s\d=])|\[(?=/?[A-Z_]{4,}\])")
_WRAPPING = re.compile(r"\A\s*+(<think>.*?</think>\s*+)?(```(json)?)?|```\s*+\Z", re.S)
# A prompt of this length fits 2,048 tokens, the smallest context that servers default to.
_SAFE_PROMPT_BYTES = 5000
_MOST_BYTES_PER_TOKEN = 4.5
_PADDING_WORDS = 100

_Key = TypeVar("_Key")
_Result = TypeVar("_Result")


class EndpointError(Exception):
    """No question can be answered until the user acts. The message is one line that names the cause and the fix."""


@dataclass(frozen=True)
class Failure:
    """Why one question has no answer."""

    problem: str


Answer = dict[str, Any] | Failure


@dataclass(frozen=True)
class Question:
    """Trusted `instructions` about untrusted `data`. The reply must match `schema`, which they should show."""

    instructions: str
    data: str
    schema: dict[str, Any]
    max_tokens: int

    @property
    def messages(self) -> list[dict[str, str]]:
        return [{"role": "system", "content": self.instructions}, {"role": "user", "content": self.data}]


Dialogue = Generator[Question, Answer, _Result]
"""Asks at least one question, is sent each answer, and returns a result."""


def as_data(tag: str, text: str) -> str:
    """`text` between tags. A space breaks up anything in it that could close them or pass for a chat control token."""
    inert = _TAG_OPENING.sub(r"\g<0> ", text.strip()).encode(errors="replace").decode()
    return f"<{tag}>\n{inert}\n</{tag}>"


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """An object with exactly these properties, which is the only kind that OpenAI and Azure enforce."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def parse_reply(content: str, schema: dict[str, Any]) -> Answer:
    """The JSON in `content` if it matches `schema`. A code fence, or reasoning in `<think>` tags, may surround it."""
    from jsonschema import Draft202012Validator  # type: ignore[import-untyped, unused-ignore]

    try:
        reply = json.loads(_WRAPPING.sub("", content))
    except (ValueError, RecursionError):
        return Failure(INVALID)
    return reply if Draft202012Validator(schema).is_valid(reply) else Failure(INVALID)


@dataclass(frozen=True)
class Address:
    """A checked server URL, free of secrets and so safe to store and show."""

    base_url: str
    host: str
    api_version: str | None

    @classmethod
    def parse(cls, url: str | None) -> Self:
        example = "such as http://127.0.0.1:8000/v1"
        if not url:
            raise EndpointError(f"No server is set. Give the URL of an OpenAI-compatible server, {example}.")
        try:
            parts = HttpUrl(url)
        except ValidationError:
            parts = None
        if parts is None or not re.fullmatch(r"([\w-]{1,63}\.?)++|\[.+\]", host := parts.host or "", re.ASCII):
            raise EndpointError(f"The server URL is not valid. Give an http or https URL, {example}.")
        query = dict(parse_qsl(parts.query or "", keep_blank_values=True))
        if parts.username or parts.password or parts.fragment or query.keys() - {"api-version"}:
            raise EndpointError(
                "The server URL may hold no user name, password or option other than api-version. "
                f"Put the key in the environment variable {KEY_VARIABLE}."
            )
        base_url = str(parts).partition("?")[0].rstrip("/#").removesuffix("/chat/completions")
        return cls(base_url, host.strip("[]"), query.get("api-version"))

    @property
    def encrypted(self) -> bool:
        return self.base_url.startswith("https:")

    @property
    def on_this_machine(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def key_headers(self) -> dict[str, str]:
        """Our own variable goes to any server; a provider's variable goes only to that provider, encrypted."""
        azure = self.host.endswith(_AZURE_DOMAINS)
        variables = [KEY_VARIABLE]
        if self.encrypted and self.host == "api.openai.com":
            variables.append("OPENAI_API_KEY")
        if self.encrypted and azure:
            variables.append("AZURE_OPENAI_API_KEY")
        key = next(filter(None, (os.environ.get(name, "").strip() for name in variables)), "no-key")
        if not re.fullmatch(r"[!-~]+", key):
            raise EndpointError(f"The API key holds a space or an unusual character. Set {KEY_VARIABLE} again.")
        return {"Authorization": f"Bearer {key}"} | ({"api-key": key} if azure else {})


class Client:
    """A checked connection to one model. Get one from `connect`."""

    def __init__(self, portal: BlockingPortal, session: "_Session", concurrency: int) -> None:
        self.model = session.model
        self._portal = portal
        self._session = session
        self._concurrency = concurrency

    def ask(self, questions: Iterable[tuple[_Key, Question]]) -> Iterator[tuple[_Key, Answer]]:
        """Each key with its answer, as they arrive. A question is drawn only when it can be sent."""
        return self.converse((key, _one_turn(question)) for key, question in questions)

    def converse(self, dialogues: Iterable[tuple[_Key, Dialogue[_Result]]]) -> Iterator[tuple[_Key, _Result]]:
        """Each key with its dialogue's result, as they finish. A dialogue is drawn only when it can begin."""
        waiting = iter(dialogues)
        in_flight: dict[Future[Answer], tuple[_Key, Dialogue[_Result]]] = {}
        try:
            while True:
                for key, dialogue in islice(waiting, self._concurrency - len(in_flight)):
                    in_flight[self._send(next(dialogue))] = key, dialogue
                if not in_flight:
                    return
                # Windows delivers Ctrl-C only between waits.
                finished = wait(in_flight, timeout=0.5, return_when=FIRST_COMPLETED).done
                for future in sorted(finished, key=lambda future: future.exception() is not None):
                    key, dialogue = in_flight.pop(future)
                    try:
                        in_flight[self._send(dialogue.send(future.result()))] = key, dialogue
                    except StopIteration as end:
                        yield key, end.value
        finally:
            for future in in_flight:
                future.cancel()

    def _send(self, question: Question) -> Future[Answer]:
        return self._portal.start_task_soon(self._session.answer, question)


def _one_turn(question: Question) -> Dialogue[Answer]:
    return (yield question)


@contextmanager
def connect(address: Address, model: str | None, concurrency: int = 1) -> Iterator[Client]:
    """Check the server and the model, sending no data. With no `model`, take the server's only one.

    Requests run on an event loop in another thread, so that this works in a notebook and Ctrl-C can cancel them.
    """
    with start_blocking_portal() as portal:
        session = portal.call(_Session, address, model or "")
        with portal.wrap_async_context_manager(session.api):
            portal.call(session.open)
            yield Client(portal, session, concurrency)


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    prompt_tokens_details: dict[str, Any] | None = None
    completion_tokens_details: dict[str, Any] | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None
    usage: _Usage | None = None

    @property
    def prompt_tokens(self) -> int:
        """Zero if the server does not say. A count below that of the cached tokens cannot include them."""
        usage = self.usage or _Usage()
        counted, cached = usage.prompt_tokens or 0, (usage.prompt_tokens_details or {}).get("cached_tokens") or 0
        return counted + cached if cached > counted else counted

    @property
    def cut_off_reasoning(self) -> bool:
        message, details = self.choices[0].message, (self.usage or _Usage()).completion_tokens_details or {}
        signs = message.reasoning, message.reasoning_content, details.get("reasoning_tokens")
        return self.choices[0].finish_reason == "length" and (any(signs) or "<think>" in (message.content or ""))

    def answer(self, schema: dict[str, Any]) -> Answer:
        choice = self.choices[0]
        if choice.message.refusal or choice.finish_reason == "content_filter":
            return Failure(REFUSED)
        if choice.finish_reason in ("length", "abort", "error"):
            return Failure(CUT_OFF)
        return parse_reply(choice.message.content or "", schema)


@dataclass(frozen=True)
class _Fault:
    """A request that failed even after retries. `detail` may echo the request."""

    status: int | None
    detail: str


@dataclass(frozen=True)
class _Dialect:
    """What this server has turned out to accept and need."""

    limit_name: str | None = "max_tokens"
    format_type: str | None = "json_schema"
    temperature: bool = True
    reasoning_tokens: int = 0

    def parameters(self, question: Question) -> dict[str, Any]:
        parameters: dict[str, Any] = {"temperature": 0} if self.temperature else {}
        if self.limit_name:
            parameters[self.limit_name] = question.max_tokens + self.reasoning_tokens
        if self.format_type:
            parameters["response_format"] = {"type": self.format_type}
        if self.format_type == "json_schema":
            parameters["response_format"]["json_schema"] = {"name": "reply", "strict": True, "schema": question.schema}
        return parameters

    def avoiding(self, complaint: str) -> Self:
        """This dialect, changed in one parameter that `complaint` names."""
        if self.format_type and re.search("response_format|json_schema|json_object", complaint):
            return replace(self, format_type="json_object" if self.format_type == "json_schema" else None)
        if self.limit_name and self.limit_name in complaint:
            return replace(self, limit_name="max_completion_tokens" if self.limit_name == "max_tokens" else None)
        return replace(self, temperature=False) if "temperature" in complaint.lower() else self


_GREETING = Question("Reply in JSON.", 'Reply {"ready": true}', object_schema({"ready": {"type": "boolean"}}), 64)


def _open_api(address: Address) -> "openai.AsyncOpenAI":
    import httpx2
    import openai

    # The library would take these from the environment and send them to any server.
    ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
    omitted: dict[str, Any] = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *ambient], openai.omit)
    return openai.AsyncOpenAI(
        base_url=address.base_url,
        api_key="no-key",
        admin_api_key="",
        default_headers=omitted | address.key_headers(),
        default_query={"api-version": address.api_version} if address.api_version else None,
        max_retries=RETRIES,
        timeout=httpx2.Timeout(ATTEMPT_TIMEOUT_S, connect=5),
        http_client=openai.DefaultAsyncHttpxClient(
            follow_redirects=False, trust_env=False, verify=httpx2.create_ssl_context()
        ),
    )


class _Session:
    def __init__(self, address: Address, model: str) -> None:
        self.api = _open_api(address)
        self.model = model
        self._address = address
        self._listed: list[str] = []
        self._dialect = _Dialect()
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
            raise self._stop(_as_fault(error)) from None
        except openai.APIStatusError as error:
            # Some servers and keys may chat but not list.
            if not self.model and error.status_code != 404:
                raise self._stop(_as_fault(error)) from None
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
            if isinstance(result, _Fault):
                failure = await self._explain(result, dialect)
                if failure:
                    return failure
            elif result.cut_off_reasoning and not dialect.reasoning_tokens:
                self._dialect = replace(self._dialect, reasoning_tokens=REASONING_TOKENS)
            else:
                return await self._check_whole(question, result.prompt_tokens) or result.answer(question.schema)

    async def _post(self, question: Question, retries: int) -> _Completion | _Fault:
        import httpx2
        import openai

        body = {"model": self.model, "messages": question.messages, **self._dialect.parameters(question)}
        try:
            with anyio.fail_after(REQUEST_DEADLINE_S):
                response = await self.api.post(
                    "/chat/completions", cast_to=httpx2.Response, body=body, options={"max_retries": retries}
                )
        except (openai.APIError, TimeoutError) as error:
            return _as_fault(error)
        try:
            return _Completion.model_validate_json(response.content)
        except ValidationError:
            return _Fault(200, "")

    async def _explain(self, fault: _Fault, dialect: _Dialect) -> Failure | None:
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
        while isinstance(result := await self._post(_GREETING, retries), _Fault):
            dialect = self._dialect.avoiding(result.detail)
            if result.status not in (400, 422, 500) or dialect == self._dialect:
                raise self._stop(result)
            self._dialect = dialect
        # llama.cpp answers with the one model it has, whatever the name asked for.
        if self._listed == [result.model] and self.model.lower() not in self._listed[0].lower():
            raise self._stop(_Fault(404, ""))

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
        if isinstance(padded, _Fault):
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

    def _stop(self, fault: _Fault) -> EndpointError:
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


def _as_fault(error: Exception) -> _Fault:
    import openai

    if isinstance(error, openai.APIStatusError):
        body = error.body if isinstance(error.body, dict) else {}
        named = [str(body[name]) for name in ("param", "code", "message") if isinstance(body.get(name), str)]
        return _Fault(error.status_code, " ".join(named) or str(error.body))
    if isinstance(error, openai.APITimeoutError | TimeoutError):
        return _Fault(None, "timed out")
    return _Fault(None, "its certificate is not trusted" if "CERTIFICATE" in str(error.__cause__) else "no connection")
