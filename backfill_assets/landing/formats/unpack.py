"""Reads a file's bytes in blocks, and takes off gzip."""

import gzip
import uuid
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from backfill_assets.landing.formats.table import MAX_EXPANSION, MAX_UNPACKED, Refusal

_BLOCK = 2**18


def head(file: Path, size: int = 512) -> bytes:
    with file.open("rb") as stream:
        return stream.read(size)


def blocks(file: Path) -> Iterator[bytes]:
    with file.open("rb") as stream:
        yield from iter(partial(stream.read, _BLOCK), b"")


def check_expansion(size: int, packed: int) -> None:
    if size > min(MAX_UNPACKED, max(MAX_EXPANSION * packed, 2**26)):
        raise Refusal(
            f"it unpacks to more than the limit of {MAX_UNPACKED >> 30} GiB or {MAX_EXPANSION} times its size. "
            "Deliver it unpacked or in parts."
        )


def gunzip(file: Path, scratch: Path) -> Path:
    if head(file, 2) != b"\x1f\x8b":
        return file

    def unpacked() -> Iterator[bytes]:
        packed = file.stat().st_size
        with gzip.open(file) as stream:
            while block := stream.read(_BLOCK):
                check_expansion(stream.tell(), packed)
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
