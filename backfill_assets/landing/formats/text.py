"""Turns bytes into text, so that the parsers see only UTF-8."""

import codecs
import re
from collections.abc import Iterator
from itertools import dropwhile, islice
from pathlib import Path

from backfill_assets.landing.formats import unpack
from backfill_assets.landing.formats.table import Refusal

_MARKED = ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
"""These show themselves in the bytes, so they override `format.encoding`."""
_WESTERN = "cp1252"
"""The one code page that is read undeclared: on the few words in a table, a guess among several is often wrong."""
# Nearly any bytes are valid Windows-1252, but these would be nonsense: another script, or pieces of UTF-8.
_GARBLED = re.compile(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\x82][\x80-\xbf]|(?:[\x81-\x9f][@-~]){3}")
_SET_ENCODING = "Save it as UTF-8, or set `format.encoding` to its encoding, such as cp1250 or shift_jis."


def as_utf8(file: Path, declared: str | None, scratch: Path) -> Path:
    """The file itself if it is UTF-8 already, or else a copy that is."""
    telling: Iterator[bytes] = dropwhile(_is_plain, unpack.blocks(file))
    sample = b"".join(islice(telling, 2))
    if not sample and not declared:
        return file
    import chardet  # It is slow to load, and most files are plain.

    choices = ("utf-8", *_MARKED, _WESTERN)
    found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=choices, compat_names=False)["encoding"]
    encoding = found if found in _MARKED else declared or found or _WESTERN
    blocks = _as_utf8(file, encoding, is_guess=encoding == _WESTERN and not declared)
    if encoding not in ("utf-8", "utf-8-sig"):
        return unpack.write(blocks, scratch)
    for _ in blocks:
        pass
    return file


def _is_plain(block: bytes) -> bool:
    """Such bytes say nothing about their encoding."""
    return block.isascii() and b"\0" not in block


def _as_utf8(file: Path, encoding: str, *, is_guess: bool) -> Iterator[bytes]:
    line = 1
    try:
        b" ".decode(encoding, "ignore")  # Raises LookupError for codecs such as base64, which don't give text.
        decoder = codecs.getincrementaldecoder(encoding)()
        for block in unpack.blocks(file):
            if is_guess and (garbled := _GARBLED.search(block)):
                line += block.count(b"\n", 0, garbled.start())
                raise Refusal(f"the text is not in the utf-8 encoding, nor in Windows-1252. {_SET_ENCODING}", line)
            yield decoder.decode(block).encode()
            line += block.count(b"\n")
        yield decoder.decode(b"", final=True).encode()
    except LookupError:
        raise Refusal(f"`format.encoding` is {encoding}, which is not a text encoding. {_SET_ENCODING}") from None
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        raise Refusal(f"the text is not in the {encoding} encoding. {_SET_ENCODING}", line) from None
