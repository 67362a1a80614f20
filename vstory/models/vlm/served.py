"""A vision-language model behind an OpenAI-compatible server, such as vLLM or Ollama."""

import base64
import io
import json
import logging
import os
import re
import socket
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from time import sleep
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2
import PIL.Image

from vstory.core.errors import SettingError, listed
from vstory.core.files import hash_text, write_text
from vstory.models.settings import DecodeSettings
from vstory.models.vlm.prompts import DESCRIBE, NoPassageError, Question
from vstory.models.vlm.settings import KEY_VARIABLE, VlmSettings
from vstory.text.raw_answers import marks

log = logging.getLogger(__name__)

_WAITS = (0.5, 1, 2, 4, 8)  # seconds before each further try
_QUOTA_WAITS = (*_WAITS, 16, 32, 60, 60)  # after a 429: enough for a quota per minute
_LONGEST_WAIT = 120  # that a server may ask for
_THINKING_LIMITS = (2048, 16384)  # tokens, for an answer that was cut off
_OLD_LIMIT, _NEW_LIMIT = "max_tokens", "max_completion_tokens"
_ENDED_WELL = re.compile("^$|none|stop|eos|end|complete|finish|normal")  # as a finish_reason
_SPEECH = re.compile(r'["\u201c][^"\u201d]*["\u201d]')
_PLANNING = re.compile(
    r"(?i)\b(?:the (?:user|prompt|request|passage)|let(?: me|.s)|(?:I|we) (?:need to|should|must)"
    r"|hmm+|okay,|wait,)(?!\w)|\u7528\u6237"
)
_FILTERED = re.compile(r"(?i)content.(?:filter|policy|management)|moderat|\bsafety\b|inappropriate")
_QUOTA = re.compile(r"(?i)rate.?limit|quota|too many requests")
_CURE = "Check that the server runs, and that the URL ends as its API's does, usually in /v1."
_PROXIES = "$http_proxy, $https_proxy and $ALL_PROXY"


class Reply(NamedTuple):
    text: str
    is_cut: bool  # by the token limit


class Server:
    """The client of one endpoint. It learns the server's habits from its first answers."""

    def __init__(self, settings: VlmSettings) -> None:
        self._settings, self._url = settings, str(settings.endpoint).rstrip("/")
        url = urlsplit(self._url)
        is_openai = (url.scheme, url.hostname, url.port or 443) == ("https", "api.openai.com", 443)
        has_key = os.environ.get(KEY_VARIABLE, "").strip()
        variable = "OPENAI_API_KEY" if is_openai and not has_key else KEY_VARIABLE
        self._key = os.environ.get(variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise _error(f"${variable} holds a character that no key has.", "Copy the key again.")
        is_here = _is_this_machine(url.hostname or "")
        self._cure = _CURE if is_here else f"{_CURE} Also check any proxy in {_PROXIES}."
        try:
            self._client = httpx2.Client(
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                timeout=httpx2.Timeout(600, connect=10),
                transport=httpx2.HTTPTransport() if is_here else None,  # which uses no proxy
            )
        except (ImportError, ValueError, httpx2.InvalidURL):
            cure = "Unset it, or name an http proxy. A SOCKS proxy needs `pip install socksio`."
            raise _error(f"the proxy in one of {_PROXIES} can't be used.", cure) from None
        self._refused_fields: set[str] = set()
        self._needed_limit = 0  # tokens, once an answer has needed more than was asked for
        self._rambles = False  # whether its stories have no end, so that a cut one is no thought

    def check_decoding(self, decode: DecodeSettings) -> None:
        """Refuse the ways to decode that the chat API lacks, and say which settings it ignores."""
        usual = DecodeSettings()
        changed = [key for key, value in decode if value != getattr(usual, key)]
        for key in ("beam", "cast_bias"):
            if key in changed:
                fault = "needs a local model, and this one is on a server."
                cure = f"Set it to {getattr(usual, key)}."
                raise SettingError(f"decode.{key}", fault, cure, "Leave it out.")
        ignored = [
            key for key in ("no_repeat_ngram", "repetition_penalty", "top_k") if key in changed
        ]
        if ignored:
            log.info("A server decodes without %s.", listed(ignored))

    def probe(self) -> None:
        """Ask about a synthetic picture, so that a wrong URL, key or model shows at once."""
        picture = PIL.Image.radial_gradient("L").convert("RGB")
        with suppress(NoPassageError):
            self._complete(_request(Question(picture, DESCRIBE, DecodeSettings())), 16)

    def only_model(self) -> str:
        """The name of the model that it serves, if there is just one."""
        status, body = self._send("GET", "models")
        try:
            names = [model["id"] for model in body["data"]]
        except (LookupError, TypeError):
            raise self._bad_answer(status, body) from None
        if len(names) != 1:
            fault = f"is needed, since {self._url} serves {listed(names) or 'no model by name'}."
            raise SettingError("vlm.model", fault, "Name the one that is to tell the story.")
        return names[0]

    def answer(self, question: Question, kept: Path | None = None) -> str:
        """The server's passage. With the folder `kept`, it is saved, and never asked for twice."""
        request = _request(question)
        key = json.dumps([self._settings.model_dump(exclude={"batch_size"}), request])
        file = kept / hash_text(key) if kept else None
        if file and file.is_file():
            return file.read_text("utf-8")
        passage = question.passage(self._story(request, question))
        if file:
            write_text(file, passage)
        return passage

    def _story(self, request: dict[str, Any], question: Question) -> str:
        """Ask with ever more room, until the answer is known to be past any reasoning.

        Where the template opens the thought, a thought that is cut off looks like a story.
        """
        first = max(question.decode.max_tokens, self._needed_limit)
        limits = [first, *(more for more in _THINKING_LIMITS if more > first)]
        for limit in limits:
            text, is_cut = self._complete(request, limit)
            has_thought = any("reasoning" in mark for mark in marks(text))
            if not is_cut or (has_thought and question.is_answered(text)):
                if limit > first:
                    self._needed_limit = limit
                return text
            if question.is_answered(text) and not _PLANNING.search(_SPEECH.sub("", text)):
                is_stuck = limit >= _THINKING_LIMITS[0] and _is_looping(text)
                if self._rambles or is_stuck or limit == limits[-1]:
                    self._rambles = True
                    return text
        raise NoPassageError(
            "It reached the token limit before its story. Turn its reasoning off with a "
            'request field, such as {"reasoning_effort": "none"}.'
        )

    def _complete(self, request: dict[str, Any], limit: int) -> Reply:
        """Get one chat completion. A field of ours that the server refuses is left out."""
        limit_field = _NEW_LIMIT if _OLD_LIMIT in self._refused_fields else _OLD_LIMIT
        users_fields, ours = self._settings.request_fields, dict(request)
        if not users_fields.keys() & {_OLD_LIMIT, _NEW_LIMIT}:
            ours[limit_field] = limit
        ours = {key: ours[key] for key in ours if key not in {*self._refused_fields, *users_fields}}
        fields = {"model": self._settings.model, **ours, **users_fields}
        fields = {key: value for key, value in fields.items() if value is not None}
        status, body = self._send("POST", "chat/completions", fields)
        if status in (400, 422):
            # A limit that the model's context can't hold is refused without its name.
            words = re.findall(r"\w+", re.sub(r"context.(?:length|size)", limit_field, str(body)))
            if named := [word for word in words if word in ours and word != "messages"]:
                if named[0] not in self._refused_fields:
                    log.info("The server refuses the field %s, so it is left out.", named[0])
                self._refused_fields.add(named[0])
                return self._complete(request, limit)
        if status not in (200, 401, 404, 429) and _FILTERED.search(str(body)):
            raise NoPassageError(f"The server's filter answered: {self._quoted(body)}")
        try:
            return _reply(body["choices"][0])
        except (LookupError, TypeError, AttributeError):
            raise self._bad_answer(status, body) from None

    def _send(self, method: str, path: str, fields: Any = None) -> tuple[int, Any]:
        """Send a request until the server is no longer busy. Gives the status and the body."""
        tries = 0
        while True:
            tries += 1
            try:
                response = self._client.request(method, f"{self._url}/{path}", json=fields)
            except httpx2.RequestError as error:
                if tries > len(_WAITS):
                    fault = f"{self._url} gave no answer in {tries} tries. {self._quoted(error)}"
                    raise _error(fault, self._cure) from None
                sleep(_WAITS[tries - 1])
                continue
            status, body = _status_and_body(response)
            waits = _QUOTA_WAITS if status == 429 else _WAITS
            asked = response.headers.get("Retry-After", "")
            wait = int(asked) if asked.isdecimal() else 0
            is_busy = status in (408, 409, 429) or status >= 500
            if not is_busy or tries > len(waits) or wait > _LONGEST_WAIT:
                return status, body
            if status == 429 and max(wait, waits[tries - 1]) > _WAITS[-1]:
                log.info("Waiting for the server's quota.")
            sleep(max(wait, waits[tries - 1]))

    def _bad_answer(self, status: int, body: Any) -> SettingError:
        if status == 200:
            fault = f"{self._url} does not answer as an OpenAI-compatible server does."
            return _error(f"{fault} It gave: {self._quoted(body)}", _CURE)
        cure = f"Check the model's name, and that it reads images. {self._cure}"
        if status in (401, 403):
            cure = f"Put the server's key in ${KEY_VARIABLE}."
        elif status == 429 or status >= 500:
            cure = f"Run again once it is mended: finished requests are kept. {self._cure}"
        return _error(f"{self._url} answered with the status {status}. {self._quoted(body)}", cure)

    def _quoted(self, answer: object) -> str:
        text = " ".join(str(answer).split())
        return (text.replace(self._key, "***") if self._key else text)[:300]


def _error(fault: str, cure: str) -> SettingError:
    return SettingError("vlm.endpoint", fault, cure)


def _is_this_machine(host: str) -> bool:
    with suppress(OSError, ValueError):
        address = ip_address(socket.getaddrinfo(host, None)[0][4][0])
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified
    return host.rstrip(".").rpartition(".")[2] == "localhost"


def _is_looping(text: str) -> bool:
    words = text.split()
    return len(set(words)) < len(words) / 10


def _request(question: Question) -> dict[str, Any]:
    """A question's fields. Only the pixels are sent: no file name and no EXIF tag."""
    file, decode = io.BytesIO(), question.decode
    question.image.save(file, "JPEG", quality=90, comment=b"", xmp=b"")
    url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    content = [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": question.request},
    ]
    sampling = {"temperature": decode.temperature, "top_p": decode.top_p, "seed": decode.seed}
    messages = [{"role": "user", "content": content}]
    return {"messages": messages, **(sampling if decode.sample else {"temperature": 0})}


def _status_and_body(response: httpx2.Response) -> tuple[int, Any]:
    """An error that comes with the status 200 counts by its own code, or else as a 500."""
    try:
        body = response.json() if response.text.strip() else {}
    except ValueError:
        return response.status_code, response.text
    if not response.is_success or not _is_error(body):
        return response.status_code, body
    if code := re.search(r"'(?:code|status)': '?([45]\d\d)\b", str(body)):
        return int(code[1]), body
    return 429 if _QUOTA.search(str(body)) else 500, body


def _is_error(body: Any) -> bool:
    match body:
        case {"choices": [dict(choice), *_]}:
            broke_off = choice.get("finish_reason") in ("error", "abort")
            return broke_off or bool(choice.get("error") or body.get("error"))
        case {"data": list()} | str():
            return False
    return True


def _reply(choice: dict[str, Any]) -> Reply:
    """Read one answer. Its content may come in parts, of which some are reasoning."""
    message, finish = choice.get("message") or {}, str(choice.get("finish_reason")).lower()
    content, is_cut = message.get("content") or [], finish.endswith(("length", "tokens"))
    parts = content if isinstance(content, list) else [content]
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    if refusals := [part["refusal"] for part in (message, *parts) if part.get("refusal")]:
        raise NoPassageError(f'It answered: "{refusals[0]}"')
    if not is_cut and not _ENDED_WELL.search(finish):
        raise NoPassageError(f"The server stopped its answer, for the reason '{finish}'.")
    texts = [part for part in parts if part.get("type", "text") in ("text", "output_text")]
    text = "".join(part["text"] for part in texts if not part.get("thought"))
    return Reply(text.encode(errors="replace").decode(), is_cut)
