"""The store of a team: a bucket has every file, and each machine caches those it has used.

Files are written once under random names, so a cached copy is never stale.
"""

import secrets
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from backfill_assets.errors import BackfillError, UsageError
from backfill_assets.ledger import batches
from backfill_assets.ledger.database import Ledger
from backfill_assets.project.team import url_in
from backfill_assets.store.bucket import Bucket, in_parallel
from backfill_assets.store.files import Store, sha256

_OWNER = "_ledger"
"""The file that says whose store a folder is. `gc` deletes what its ledger does not name, so none is ever shared."""


class SharedStore(Store):
    def __init__(self, root: Path, url_env: str, ledger: Ledger) -> None:
        super().__init__(root)
        self._url_env, self._ledger = url_env, ledger
        self._uploaded: set[str] = set()

    @cached_property
    def bucket(self) -> Bucket:
        """Opened on first use, so that a command which needs no file does not wait for it."""
        bucket = Bucket(url_in(self._url_env, "s3"))
        if not self._owns(bucket):
            if batches.next_batch_id(self._ledger) > 1:
                raise UsageError(
                    f"{bucket.url} does not hold this project's files. Correct {self._url_env}, "
                    "or run `backfill team move` on the machine that has them."
                )
            self._claim(bucket)
        return bucket

    def keep(self, paths: list[Path], hashes: list[str] | None = None) -> dict[str, str]:
        kept = super().keep(paths, hashes)
        if names := kept.keys() - self._uploaded:
            self._upload(self.bucket, names)
        return kept

    def paths(self, names: Iterable[str]) -> list[str]:
        cached = super().paths(names := list(names))
        if missing := {name for name, path in zip(names, cached, strict=True) if not Path(path).exists()}:
            bucket = self.bucket
            in_parallel(lambda name: bucket.download(name, self.root / name), missing)
        return cached

    def listing(self) -> Iterator[tuple[str, int]]:
        return ((name, stat.size) for name, stat in self.bucket.listing().items() if name != _OWNER)

    def remove(self, name: str) -> None:
        self.bucket.remove(name)
        (self.root / name).unlink(missing_ok=True)

    def is_intact(self, name: str, expected: str) -> bool:
        """Judges the bucket's copy. A cached one that differs from a sound one is replaced."""
        cached = self.root / name
        fetched = cached.with_name(f".{secrets.token_hex(8)}.checking")
        try:
            if not self.bucket.download(name, fetched):
                raise FileNotFoundError(name)
            is_sound = sha256(fetched) == expected
            if is_sound and cached.exists() and sha256(cached) != expected:
                fetched.replace(cached)
            return is_sound
        finally:
            fetched.unlink(missing_ok=True)

    def upload_missing(self, names: Iterable[str]) -> int:
        """Put files from this machine in the bucket. Returns how many it lacked."""
        bucket = Bucket(url_in(self._url_env, "s3"))
        is_claimed = self._owns(bucket)
        missing = set(names) - (bucket.listing().keys() if is_claimed else set())
        if lost := sorted(name for name in missing if not (self.root / name).exists()):
            raise BackfillError(
                f"{lost[0]} is neither here nor in {bucket.url}. Run this on the machine that has the project's files, "
                "or take `team` out of backfill.yaml and run `backfill verify --repair` first."
            )
        if not is_claimed:
            self._claim(bucket)
        self._upload(bucket, missing)
        return len(missing)

    def _upload(self, bucket: Bucket, names: set[str]) -> None:
        in_parallel(lambda name: bucket.upload(self.root / name, name), names)
        self._uploaded |= names

    def _owns(self, bucket: Bucket) -> bool:
        """False if no ledger has claimed the folder."""
        owner = bucket.read(_OWNER)
        if owner not in {None, self._ledger.identity().encode()}:
            raise UsageError(f"{bucket.url} is the store of another ledger. Point {self._url_env} at an empty folder.")
        return owner is not None

    def _claim(self, bucket: Bucket) -> None:
        if bucket.listing() and not self._owns(bucket):  # Another worker may have claimed it just now.
            raise UsageError(f"{bucket.url} already holds other files. Point {self._url_env} at an empty folder.")
        bucket.write(_OWNER, self._ledger.identity().encode())
