"""Chat completions as different servers speak them."""

import os
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, Field

from .address import Address
from .questions import CUT_OFF, REFUSED, Answer, Failure, Question, parse_reply

if TYPE_CHECKING:
    import openai

RETRIES = 5
ATTEMPT_TIMEOUT_S = 300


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


class Completion(BaseModel):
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
class Fault:
    """A request that failed even after retries. `detail` may echo the request."""

    status: int | None
    detail: str


@dataclass(frozen=True)
class Dialect:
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


def open_api(address: Address) -> "openai.AsyncOpenAI":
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


def as_fault(error: Exception) -> Fault:
    import openai

    if isinstance(error, openai.APIStatusError):
        body = error.body if isinstance(error.body, dict) else {}
        named = [str(body[name]) for name in ("param", "code", "message") if isinstance(body.get(name), str)]
        return Fault(error.status_code, " ".join(named) or str(error.body))
    if isinstance(error, openai.APITimeoutError | TimeoutError):
        return Fault(None, "timed out")
    return Fault(None, "its certificate is not trusted" if "CERTIFICATE" in str(error.__cause__) else "no connection")
