"""Takes off gzip and decodes text, in blocks, so that the parsers see only plain UTF-8."""

import codecs
import gzip
import re
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import TextIO

from backfill_assets.landing.formats.table import Refusal, too_long
from backfill_assets.project.limits import FileLimits
from backfill_assets.store.temporary import temporary_folder

_BLOCK, _LONGEST_RUN, PIECE = 2**18, 100_000, 2**16
_LINE = re.compile(r"[^\r\n]*+\r?\n?")
WESTERN = "cp1252"
"""The one code page that is read undeclared: on the few words in a table, a guess among several is often wrong."""
_MARKED = ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
"""These show themselves in the bytes, so they override `format.encoding`."""
_SET_ENCODING = "Save it as UTF-8, or set `format.encoding` to its encoding, such as cp1250 or shift_jis."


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


def scratch_folder() -> AbstractContextManager[Path]:
    return temporary_folder("unpack")


def encoding_of(file: Path, declared: str | None) -> str | None:
    """None for ASCII, which needs no decoding."""
    # A file may be larger than memory, so chardet is given the part where it stops being ASCII.
    rest: Iterator[bytes] = dropwhile(lambda block: block.isascii() and b"\0" not in block, blocks(file))
    sample = b"".join(islice(rest, 2))
    if not sample:
        return declared
    import chardet  # It is slow to load, and most files are ASCII.

    choices = ("utf-8", *_MARKED, WESTERN)
    best = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=choices, compat_names=False)["encoding"]
    return best if best in _MARKED else declared or best or WESTERN


def as_utf8(file: Path, encoding: str, scratch: Path) -> Path:
    """The file itself if it is UTF-8 already, or else a copy that is."""
    if encoding not in ("utf-8", "utf-8-sig"):
        return write(map(str.encode, _decoded(file, encoding)), scratch)
    for _ in _decoded(file, encoding):
        pass
    return file


def _decoded(file: Path, encoding: str) -> Iterator[str]:
    line = 1
    try:
        b" ".decode(encoding, "ignore")  # Raises LookupError for codecs such as base64, which don't give text.
        for text in codecs.iterdecode(blocks(file), encoding):
            yield text
            line += text.count("\n")
    except LookupError:
        raise Refusal(f"`format.encoding` is {encoding}, which is not a text encoding. {_SET_ENCODING}") from None
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        raise Refusal(f"the text is not in the {encoding} encoding. {_SET_ENCODING}", line) from None


def lines(file: Path, limits: FileLimits, *, is_json: bool = False) -> Iterator[tuple[int, str]]:
    """Each line of UTF-8 with its number. CSV keeps its line ends as written, since a value may hold them."""
    with file.open(encoding="utf-8-sig", newline=None if is_json else "") as stream:
        yield from Lines(stream, limits, is_json=is_json)


class Lines(Iterator[tuple[int, str]]):
    """A stream's lines with their numbers, and a way to take many in one step."""

    def __init__(self, stream: TextIO, limits: FileLimits, *, is_json: bool = False) -> None:
        self.number = 0
        """That of the last line taken."""
        self._stream, self._limits, self._longest, self._is_json = stream, limits, limits.record_characters, is_json
        self._ahead, self._at = "", 0
        """The lines that `take` has read ahead, and how far they are used."""

    def __next__(self) -> tuple[int, str]:
        most = self._longest + 1
        if not (line := self._match(_LINE, most) if self._ahead else self._stream.readline(most)):
            raise StopIteration
        self.number += 1
        if len(line) == most:
            raise too_long(self.number, self._limits, *(["Split it"] if self._is_json else []))
        return self.number, line

    def take(self, pattern: re.Pattern[str]) -> str:
        """The next lines that match, each ending in a line feed."""
        self._ahead = self._ahead or self._stream.read(PIECE) + self._stream.readline(self._longest + 1)
        run = self._match(pattern, min(self._longest, _LONGEST_RUN))
        run = run.replace("\r\n", "\n").replace("\r", "\n") if "\r" in run else run
        self.number += run.count("\n")
        return run

    def _match(self, pattern: re.Pattern[str], most: int) -> str:
        if not (match := pattern.match(self._ahead, self._at, self._at + most)):
            return ""
        self._ahead, self._at = ("", 0) if match.end() == len(self._ahead) else (self._ahead, match.end())
        return match[0]
