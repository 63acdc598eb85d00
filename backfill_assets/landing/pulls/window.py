"""What a pull function is given: its days, and requests that keep to the rate limit and are tried again."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from email.utils import parsedate_to_datetime
from functools import partial
from threading import Lock
from typing import Any, ParamSpec, TypeVar
from urllib.error import URLError

import requests
import sqlalchemy as sa
import tenacity
from urllib3.exceptions import ReadTimeoutError

from backfill_assets.landing.pulls.rows import TooLarge
from backfill_assets.project.limits import Limits
from backfill_assets.project.pulls import Pull

P = ParamSpec("P")
T = TypeVar("T")
LONGEST_WAIT = 600
"""A server that asks for more seconds than this is left for the next run."""
_TRANSIENT = (
    ConnectionError,
    TimeoutError,
    URLError,
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    sa.exc.OperationalError,
)


class Pacer:
    """One source's requests, over all of its windows."""

    def __init__(self, pull: Pull, limits: Limits) -> None:
        self.session, self.limits = requests.Session(), limits
        self._gap = 1 / pull.per_second if pull.per_second else 0
        self._next, self._turn = 0.0, Lock()
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: is_transient(error) and retry_after(error) <= LONGEST_WAIT),
            stop=tenacity.stop_after_attempt(pull.retries + 1),
            wait=_wait,
            before=lambda _: self._take_turn(),
            sleep=lambda seconds: time.sleep(seconds),
            reraise=True,
        )

    def call(self, request: Callable[[], T]) -> T:
        return self._retrying(request)

    def _take_turn(self) -> None:
        with self._turn:
            time.sleep(max(self._next - time.monotonic(), 0))
            self._next = time.monotonic() + self._gap


@dataclass(frozen=True)
class PullWindow:
    start: date
    end: date
    """The day after the last."""
    start_at: datetime
    end_at: datetime
    """The instants at which `start` and `end` begin in the project's zone, written in the source's zone."""
    _pacer: Pacer

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Make one request through a client of your own."""
        return self._pacer.call(partial(function, *args, **kwargs))

    def get(self, url: str, **options: Any) -> requests.Response:
        return self.request("GET", url, **options)

    def request(self, method: str, url: str, **options: Any) -> requests.Response:
        """As `requests.request`, but an error status raises, and `json()` keeps decimals exact."""

        limits = self._pacer.limits
        timeout = (limits.pull_connect_seconds, limits.pull_read_seconds)
        streamed: dict[str, Any] = {"timeout": timeout, **options, "stream": True}

        def send() -> requests.Response:
            response = self._pacer.session.request(method, url, **streamed)
            if not options.get("stream"):
                _read_body(response, limits)
            response.raise_for_status()
            return response

        response = self.call(send)
        response.json = partial(response.json, parse_float=Decimal)  # type: ignore[method-assign]
        return response


def _read_body(response: requests.Response, limits: Limits) -> None:
    """As `requests` does, which would read an endless body until memory ran out."""
    body = bytearray()
    for chunk in response.iter_content(2**16):
        body += chunk
        if len(body) > limits.pull_response_bytes:
            response.close()
            raise TooLarge(f"one answer is too large. The limit in bytes is {limits.describe('pull_response_bytes')}")
    response._content = bytes(body)  # There is no public way to give a response its body.


def is_transient(error: BaseException) -> bool:
    """Whether the same request may succeed later."""
    answer = _answer(error)
    status = getattr(answer, "status_code", None) or getattr(answer, "status", None)
    return status in {408, 429, 500, 502, 503, 504} if isinstance(status, int) else isinstance(error, _TRANSIENT)


def timeout_setting(error: BaseException) -> str | None:
    """The limit behind a request that timed out. Within a body, `requests` reports that as a lost connection."""
    if isinstance(error, requests.ConnectTimeout):
        return "pull_connect_seconds"
    if isinstance(error, requests.RequestException) and isinstance(error.__context__, ReadTimeoutError):
        return "pull_read_seconds"
    return None


def retry_after(error: BaseException | None) -> float:
    """The seconds that the server asked for, as a number or a date, or else 0."""
    text = (getattr(_answer(error), "headers", None) or {}).get("Retry-After", "")
    with suppress(ValueError):
        return max(0, float(text))
    with suppress(ValueError):
        moment = parsedate_to_datetime(text)
        return max(0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
    return 0


def _answer(error: BaseException | None) -> object:
    """requests and httpx attach the response to their errors. urllib's error is the response."""
    response = getattr(error, "response", None)
    return error if response is None else response


def _wait(state: tenacity.RetryCallState) -> float:
    assert state.outcome
    return retry_after(state.outcome.exception()) or tenacity.wait_exponential(multiplier=0.5, max=60)(state)
