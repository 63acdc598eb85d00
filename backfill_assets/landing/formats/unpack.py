"""Takes off gzip and text encodings, so that the parsers see only UTF-8."""

import codecs
import gzip
import re
import uuid
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from backfill_assets.landing.formats.table import MAX_EXPANSION, MAX_UNPACKED, Refusal

_BLOCK = 2**18
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# Western text has an accent here and there. Runs of high bytes are another script, and these pairs are UTF-8.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\x82][\x80-\xbf]|(?:[\x81-\x9f][@-~]){3}")
_SET_ENCODING = "Save it as UTF-8, or set `format.encoding` to its encoding, such as cp1250 or shift_jis."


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
        return _write(unpacked(), scratch)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise Refusal("the gzip data is cut short or damaged. Deliver the file again.") from None


def as_utf8(file: Path, declared: str | None, scratch: Path) -> Path:
    """The file itself if it is UTF-8 already, or else a copy that is."""
    known = _evident(head(file)) or declared
    try:
        if known and codecs.lookup(known).name not in ("utf-8", "utf-8-sig"):
            return _write(map(str.encode, _decoded(file, known)), scratch)
        if not all(block.isascii() for block in blocks(file)):
            for _ in _decoded(file, "utf-8"):
                pass
    except LookupError:
        raise Refusal(f"`format.encoding` is {known}, which is not a text encoding. {_SET_ENCODING}") from None
    except Refusal:
        if known or any(map(_NOT_WESTERN.search, blocks(file))):
            raise
        return _write(map(str.encode, _decoded(file, "cp1252")), scratch)
    return file


def _evident(start: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    if re.match(rb"(?:[^\0]\0){3}", start):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(?:\0[^\0]){3}", start) else None


def _decoded(file: Path, encoding: str) -> Iterator[str]:
    b" ".decode(encoding, "ignore")  # Raises LookupError for codecs such as base64, which don't give text.
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        for block in blocks(file):
            yield decoder.decode(block)
            line += block.count(b"\n")
        yield decoder.decode(b"", final=True)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        raise Refusal(f"the text is not in the {encoding} encoding. {_SET_ENCODING}", line) from None


def _write(content: Iterable[bytes], scratch: Path) -> Path:
    out = scratch / uuid.uuid4().hex
    with out.open("wb") as stream:
        stream.writelines(content)
    return out
