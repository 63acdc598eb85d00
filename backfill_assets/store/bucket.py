"""A folder in S3-compatible storage. The endpoint and credentials come from the usual AWS variables and files."""

import errno
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from backfill_assets.errors import BackfillError, UnavailableError, UsageError
from backfill_assets.project.team import require

T = TypeVar("T")
R = TypeVar("R")
_TRANSFERS = 8
_REFUSED = {errno.EINVAL, getattr(errno, "EREMCHG", errno.EINVAL)}
"""What s3fs makes of a bad token or request, and of a bucket in another region."""


class Stat(NamedTuple):
    size: int
    etag: str


class Bucket:
    """Names are relative to the folder. Only list, head, get, put and delete are used: never a rename."""

    def __init__(self, url: str) -> None:
        require("s3fs", "s3")
        self.url = url.rstrip("/")
        self._root = self.url.partition("://")[2]
        bucket = self._root.partition("/")[0]
        if not bucket or set(self._root) & set("@?") or ":" in bucket:
            raise UsageError(
                "A bucket's URL is s3://BUCKET/FOLDER and no more. Give the server in AWS_ENDPOINT_URL, "
                "and the credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        self._files = _client(
            os.getpid(), frozenset(variable for variable in os.environ.items() if variable[0].startswith("AWS_"))
        )

    def listing(self, prefix: str = "", most: int | None = None) -> dict[str, Stat]:
        """All files in the folder of this name, or else the file of this name. It stops after `most` files."""
        with self._errors("listed"):
            try:
                files = dict(islice(self._files_in(self._key(prefix)), most))
            except FileNotFoundError:
                raise BackfillError(f"The bucket of {self.url} was not found. Create it, or correct the URL.") from None
            with suppress(FileNotFoundError):
                if (
                    not files
                    and "/" in (key := self._key(prefix))
                    and (info := self._files.info(key))["type"] == "file"
                ):
                    files = {key: _stat(info)}
        return {key.removeprefix(f"{self._root}/"): stat for key, stat in files.items()}

    def _files_in(self, key: str) -> Iterator[tuple[str, Stat]]:
        """Page by page, since s3fs's own listing can't be stopped."""
        bucket, _, folder = key.partition("/")
        request = {"Bucket": bucket, "Prefix": folder and f"{folder}/"}
        while True:
            page = self._files.call_s3("list_objects_v2", **request)
            for entry in page.get("Contents", ()):
                if not entry["Key"].endswith("/"):
                    yield f"{bucket}/{entry['Key']}", _stat(entry | {"size": entry["Size"]})
            if not page.get("IsTruncated"):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def stat(self, name: str) -> Stat | None:
        with self._errors("read"):
            try:
                return _stat(self._files.info(self._key(name), refresh=True))
            except FileNotFoundError:
                return None

    def download(self, name: str, to: Path) -> bool:
        """Returns whether the file exists. `to` appears whole or not at all, as other processes may be reading it."""
        to.parent.mkdir(parents=True, exist_ok=True)
        partial = to.with_name(f".{secrets.token_hex(8)}.partial")
        with self._errors("read"):
            try:
                self._files.get_file(self._key(name), str(partial))
                with partial.open("rb") as written:
                    os.fsync(written.fileno())
                partial.replace(to)
            except FileNotFoundError:
                return False
            finally:
                partial.unlink(missing_ok=True)
        return True

    def upload(self, file: Path, name: str) -> None:
        with self._errors("written to"):
            self._files.put_file(str(file), self._key(name), chunksize=16 << 20)

    def read(self, name: str) -> bytes | None:
        with self._errors("read"):
            try:
                return bytes(self._files.cat_file(self._key(name)))
            except FileNotFoundError:
                return None

    def write(self, name: str, content: bytes) -> None:
        with self._errors("written to"):
            self._files.pipe_file(self._key(name), content)

    def remove(self, name: str) -> None:
        with self._errors("written to"):
            self._files.rm_file(self._key(name))

    def _key(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    @contextmanager
    def _errors(self, action: str) -> Iterator[None]:
        from aiohttp import ClientError
        from botocore.exceptions import BotoCoreError, NoCredentialsError

        try:
            yield
        except (OSError, BotoCoreError, ClientError) as error:
            code, cause = getattr(error, "errno", None), f"{self.url} cannot be {action}: {str(error).rstrip('.')}."
            if code == errno.ENOSPC:  # this machine's disk
                raise
            if isinstance(error, PermissionError | FileNotFoundError | NoCredentialsError) or code in _REFUSED:
                raise BackfillError(
                    f"{cause} Check the URL, the region, the AWS credentials and what they may do, and run again."
                ) from None
            raise UnavailableError(f"{cause} Nothing was lost. Run again once it answers.") from None


def in_parallel(transfer: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The first failure drops the transfers that have not begun."""
    with ThreadPoolExecutor(_TRANSFERS) as pool:
        return list(pool.map(transfer, items))


@lru_cache(maxsize=1)
def _client(pid: int, variables: frozenset[tuple[str, str]]) -> Any:
    """A client is slow to make, so one is kept for as long as the process and its AWS variables stay the same.

    It retries what may pass: lost connections, time-outs, throttling and server errors.
    """
    import fsspec

    return fsspec.filesystem(
        "s3",
        endpoint_url=os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"),
        use_listings_cache=False,
        skip_instance_cache=True,
        config_kwargs={"retries": {"mode": "standard"}, "max_pool_connections": 2 * _TRANSFERS},
    )


def _stat(info: dict[str, Any]) -> Stat:
    return Stat(info["size"], str(info.get("ETag", "")).strip('"'))
