"""Where a server is, which key it may be sent, and what of that may be shown: the origin."""

import logging
import os
import re
from base64 import b64encode
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import quote, quote_plus

import httpx

from ptts.core.errors import UsageError

_OPENAI = re.compile(r"https://([a-z]+\.)?api\.openai\.com")  # with its regional hosts
_OPENAI_KEY = "OPENAI_API_KEY"
_USUAL_SEGMENT = re.compile(r"v\d+|api|openai")
# Anything shorter is hidden only as a whole word, or little would be left of a message.
_SHORTEST_KEY = 8


class Endpoint:
    def __init__(self, base_url: str, api_key_env: str | None) -> None:
        try:
            url = httpx.URL(base_url)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise UsageError("the base URL must look like http://127.0.0.1:8000/v1")
        self.url = url.copy_with(path=url.path.rstrip("/") or "/v1")
        self.origin = _origin(url)
        if api_key_env is None and _OPENAI.fullmatch(self.origin):
            api_key_env = _OPENAI_KEY
        self._variable = api_key_env
        key = os.environ.get(api_key_env, "").strip() if api_key_env else ""
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"{api_key_env} holds characters that a key cannot have")
        login = b64encode(f"{url.username}:{url.password}".encode()).decode()
        self.authorization = f"Basic {login}" if url.userinfo else key and f"Bearer {key}"
        self._secrets = [key, url.username, url.password, login.rstrip("=") if url.userinfo else ""]
        self._secrets += [value or name for name, value in url.params.multi_items()]
        self._secrets += [
            part for part in url.path.split("/") if not _USUAL_SEGMENT.fullmatch(part)
        ]

    @property
    def allows_proxy(self) -> bool:
        """A proxy cannot reach our loopback, and could read a key that is not encrypted."""
        with suppress(ValueError):
            if (address := ip_address(self.url.host)).is_loopback or address.is_unspecified:
                return False
        exposed = self.url.scheme == "http" and bool(self.authorization or self.url.query)
        return self.url.host != "localhost" and not exposed

    @property
    def key_advice(self) -> str:
        if not self._variable:
            return "to send a key, name its variable in the engine argument api_key_env"
        # A name that is not set goes unsaid, as it may be the key itself, given by mistake.
        if self._variable in os.environ or self._variable == _OPENAI_KEY:
            return f"the key is read from {self._variable}"
        return "the variable that api_key_env names is not set"

    def hidden(self, text: str) -> str:
        """A server's words, less whatever they echo of the key and the URL."""
        secrets = [secret for secret in self._secrets if secret]
        forms = {form(secret) for secret in secrets for form in (str, quote, quote_plus)}
        patterns = [
            re.escape(form) if len(form) >= _SHORTEST_KEY else rf"(?<!\w){re.escape(form)}(?!\w)"
            for form in sorted(forms, key=len, reverse=True)
        ]
        return re.sub("|".join(patterns), "[hidden]", text) if patterns else text

    def filter(self, record: logging.LogRecord) -> bool:
        """For httpx's logger, which gives each request's whole URL at the level INFO."""
        if isinstance(record.args, tuple):
            record.args = tuple(
                self.origin if isinstance(arg, httpx.URL) and _origin(arg) == self.origin else arg
                for arg in record.args
            )
        return True


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"
