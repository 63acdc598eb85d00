"""Reads a file's bytes in blocks, and takes off gzip."""

import gzip
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from backfill_assets.landing.formats.table import Refusal
from backfill_assets.project.limits import FileLimits

_BLOCK = 2**18


def head(file: Path, size: int = 512) -> bytes:
    with file.open("rb") as stream:
        return stream.read(size)


def blocks(file: Path) -> Iterator[bytes]:
    with file.open("rb") as stream:
        yield from iter(partial(stream.read, _BLOCK), b"")


def check_expansion(size: int, packed: int, limits: FileLimits) -> None:
    advice = "Deliver it unpacked or in parts, or raise the limit."
    if size > limits.unpacked_bytes:
        raise Refusal(f"it unpacks to more bytes than the limit of {limits.describe('unpacked_bytes')}. {advice}")
    if size > max(limits.unpack_ratio * packed, 2**26):
        raise Refusal(
            f"it unpacks to more than the limit of {limits.describe('unpack_ratio')} times its size. {advice}"
        )


def gunzip(file: Path, scratch: Path, limits: FileLimits) -> Path:
    if head(file, 2) != b"\x1f\x8b":
        return file

    def unpacked() -> Iterator[bytes]:
        packed = file.stat().st_size
        with gzip.open(file) as stream:
            while block := stream.read(_BLOCK):
                check_expansion(stream.tell(), packed, limits)
                yield block

    try:
        return write(unpacked(), scratch)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise Refusal("the gzip data is cut short or damaged. Deliver the file again.") from None


def write(content: Iterable[bytes], scratch: Path) -> Path:
    out = scratch / uuid.uuid4().hex
    with out.open("wb") as stream:
        stream.writelines(content)
    return out


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="backfill-") as folder:
        yield Path(folder)
