"""Turns bytes into text, so that the parsers see only UTF-8."""

import codecs
from collections.abc import Iterator
from itertools import dropwhile, islice
from pathlib import Path

from backfill_assets.landing.formats import unpack
from backfill_assets.landing.formats.table import Refusal

WESTERN = "cp1252"
"""The one code page that is read undeclared: on the few words in a table, a guess among several is often wrong."""
_MARKED = ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
"""These show themselves in the bytes, so they override `format.encoding`."""
_SET_ENCODING = "Save it as UTF-8, or set `format.encoding` to its encoding, such as cp1250 or shift_jis."


def encoding_of(file: Path, declared: str | None) -> str | None:
    """None for ASCII, which needs no decoding."""
    # A file may be larger than memory, so chardet is given the part where it stops being ASCII.
    rest: Iterator[bytes] = dropwhile(lambda block: block.isascii() and b"\0" not in block, unpack.blocks(file))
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
        return unpack.write(map(str.encode, _decoded(file, encoding)), scratch)
    for _ in _decoded(file, encoding):
        pass
    return file


def _decoded(file: Path, encoding: str) -> Iterator[str]:
    line = 1
    try:
        b" ".decode(encoding, "ignore")  # Raises LookupError for codecs such as base64, which don't give text.
        for text in codecs.iterdecode(unpack.blocks(file), encoding):
            yield text
            line += text.count("\n")
    except LookupError:
        raise Refusal(f"`format.encoding` is {encoding}, which is not a text encoding. {_SET_ENCODING}") from None
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        raise Refusal(f"the text is not in the {encoding} encoding. {_SET_ENCODING}", line) from None
