"""Keeping the environment's secrets out of messages."""

import os
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus, unquote

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH", re.IGNORECASE)
_PASSWORD = re.compile(r"://[^:/]*:(.+)@|(?:password|pwd|token|key|secret)=([^&;\s]+)", re.IGNORECASE)
_IN_URL = re.compile(r"(?<=://)[^\s/]+(?=@)|(?<=\?)[^\s=]+=[^\s'\")]*")
_CREDENTIALS = re.compile(r"\b(Basic|Bearer) [\w.~+/=-]{8,}")


def without_secrets(text: str) -> str:
    """Takes secrets out of other people's error messages, before they are shown or stored.

    Nothing says which variables a function read, so any value from the environment gives way to its name.
    """
    names = {form: name for name, value in os.environ.items() for form in _forms(name, value.strip()) if form}
    if names:
        longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        text = re.sub(longest_first, lambda match: f"${names[match[0]]}", text)
    return _CREDENTIALS.sub(r"\1 …", _IN_URL.sub("…", text))


def _forms(name: str, value: str) -> Iterator[str]:
    """A value as errors spell it. A short one that is not named as a secret, such as `1`, is in every text."""
    secrets = [value] if len(value) >= (4 if _SECRET_NAME.search(name) else 8) else []
    for match in _PASSWORD.finditer(value):
        password = match[1] or match[2]
        # A driver takes a password apart at an unescaped `@` or `/`, and quotes the pieces as a host or a port.
        secrets += [password, *(piece for piece in re.split(r"[@/:?#]", password) if len(piece) > 2)]
    for secret in secrets:
        yield from (secret, unquote(secret), repr(secret)[1:-1])
        yield from (encode(os.fsencode(secret)) for encode in (quote, quote_plus))
