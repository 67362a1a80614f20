"""A vision-language model behind an OpenAI-compatible server, such as vLLM or Ollama."""

import base64
import io
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import openai

from vstory.core.errors import SettingError, listed
from vstory.core.files import hash_text, write_text
from vstory.models.settings import DecodeSettings
from vstory.models.vlm.questions import Question
from vstory.models.vlm.settings import KEY_VARIABLE

log = logging.getLogger(__name__)

RETRIES = 5  # after a lost connection, a time-out, or the status 408, 409, 429 or 5xx
_TIMEOUT = openai.Timeout(300, connect=10)  # seconds
_CURE = "Check that the server runs, and that the URL ends as its API's does, usually in /v1."


class Server:
    def __init__(self, url: str) -> None:
        self._url, self._key = url, os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            fault = f"${KEY_VARIABLE} holds a character that no key has."
            raise SettingError("vlm.endpoint", fault, "Copy the key again.")
        self._client = openai.OpenAI(
            base_url=url, api_key=self._key or "none", max_retries=RETRIES, timeout=_TIMEOUT
        )

    def require_servable(self, decode: DecodeSettings) -> None:
        """Refuse the ways to decode that the chat API has no parameter for."""
        for key in ("beam", "cast_bias"):
            if getattr(decode, key) != (usual := getattr(DecodeSettings(), key)):
                fault = "needs a local model, and this one is on a server."
                raise SettingError(f"decode.{key}", fault, f"Set it to {usual}.", "Leave it out.")

    def only_model(self) -> str:
        """The name of the model that it serves, if there is just one."""
        with self._asking():
            names = [model.id for model in self._client.models.list()]
        if len(names) != 1:
            fault = f"is needed, since {self._url} serves {listed(names) or 'no model by name'}."
            raise SettingError("vlm.model", fault, "Name the one that is to tell the story.")
        return names[0]

    def answer(self, model: str, question: Question, kept: Path | None = None) -> str:
        """With the folder `kept`, an answer is saved there, and never asked for twice."""
        request = {"model": model, **_request(question)}
        file = kept and kept / hash_text(json.dumps([self._url, request]))
        if file and file.is_file():
            return file.read_text("utf-8")
        with self._asking():
            text = self._client.chat.completions.create(**request).choices[0].message.content or ""
            text = text.encode(errors="replace").decode().strip()
        if file and text:
            write_text(file, text)
        return text

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            said = " ".join(str(error.body or "").split())
            said = said.replace(self._key, "***") if self._key else said
            cure = f"Check the model's name, and that it reads images. {_CURE}"
            if error.status_code in (401, 403):
                cure = f"Put the server's key in ${KEY_VARIABLE}."
            elif error.status_code == 429 or error.status_code >= 500:
                cure = "See the server's log, then run again: finished requests are kept."
            fault = f"{self._url} answered with the status {error.status_code}. {said[:300]}"
            raise SettingError("vlm.endpoint", fault, cure) from None
        except openai.APIConnectionError as error:
            fault = f"{self._url} gave no answer in {RETRIES + 1} tries. {error.message}"
            raise SettingError("vlm.endpoint", fault, _CURE) from None
        except (openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError):
            fault = f"{self._url} does not answer as an OpenAI-compatible server does."
            raise SettingError("vlm.endpoint", fault, _CURE) from None


def _request(question: Question) -> dict[str, Any]:
    """Only the pixels are sent: no file name and no EXIF tag."""
    file, decode = io.BytesIO(), question.decode
    question.image.save(file, "JPEG", quality=90, comment=b"", xmp=b"")
    url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    content = [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": question.request},
    ]
    sampling = {"temperature": decode.temperature, "top_p": decode.top_p, "seed": decode.seed}
    return {
        "messages": [{"role": "user", "content": content}],
        "max_tokens": decode.max_tokens,
        **(sampling if decode.sample else {"temperature": 0}),
    }
