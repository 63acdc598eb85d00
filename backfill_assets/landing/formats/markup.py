"""Walks a workbook's XML. Where elements repeat in their plainest form, a pattern reads many of them at once.

The XML parser gets everything else, and the pattern gets only what begins where the parser has just closed one.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any, TypeVar
from xml.etree.ElementTree import Element, XMLPullParser, fromstring

from openpyxl.cell.text import Text
from openpyxl.xml.constants import SHEET_MAIN_NS

T = TypeVar("T")
MAIN = f"{{{SHEET_MAIN_NS}}}"
PIECE_BYTES = 2**16
PLAIN_TEXT = '<t(?: xml:space="preserve")?>([^<]*+)</t>'
_DECLARATION = re.compile(
    rb"""(\xef\xbb\xbf)?<\?xml version=.1\.0.( encoding=.(?i:utf-8).)?( standalone=.\w+.)? ?\?>"""
)
_PREFIXED_ROOT = re.compile(rb"<(\w+:)")
_UNUSUAL = re.compile(rb"<([!?]|\Z)")
"""After a comment, a definition or another encoding, markup may not mean what it seems to."""
_NOT_ITSELF = re.compile(r"[&>\x00-\x08\x0b-\x1f\ufffe\uffff]")


def walk(
    stream: IO[bytes],
    name: str,
    read_plain: Callable[[str], Iterable[T] | None],
    read_element: Callable[[Element], Iterable[T]],
) -> Iterator[T]:
    """`read_plain` is offered whole elements called `name`. If it declines, `read_element` gets each as it ends."""
    parser: Any = XMLPullParser(["end"])
    root = _PREFIXED_ROOT.search(stream.read(200))
    stream.seek(0)
    prefix = root[1].decode() if root else ""
    end = f"</{prefix}{name}>".encode()
    is_usual, is_between = True, False
    for n, piece in enumerate(_pieces(stream, end)):
        text = _without_prefix(piece.decode(), prefix) if is_between and piece.endswith(end) else None
        if text and (found := read_plain(text)) is not None:
            yield from found
            continue
        declaration = None if n else _DECLARATION.match(piece)
        is_usual = is_usual and not _UNUSUAL.search(piece, declaration.end() if declaration else 0)
        parser.feed(piece)
        element = None
        for _, element in parser.read_events():
            yield from read_element(element)
        is_between = is_usual and piece.endswith(end) and element is not None and element.tag == MAIN + name
    parser.close()
    for _, element in parser.read_events():
        yield from read_element(element)


def columns(pattern: re.Pattern[str], text: str) -> list[list[Any]] | None:
    """What each group took in each match, if the text is nothing but matches."""
    parts, step = pattern.split(text), pattern.groups + 1
    return None if any(parts[::step]) else [parts[group::step] for group in range(1, step)]


def decoded(texts: Sequence[str | None]) -> Sequence[str | None]:
    """Character data as the parser gives it."""
    if not _NOT_ITSELF.search("".join(filter(None, texts))):
        return texts
    return [node.text for node in parsed(f"<t>{text or ''}</t>" for text in texts)]


def parsed(elements: Iterable[str]) -> Element:
    return fromstring(f"<all>{''.join(elements)}</all>")


def text_of(string: Element) -> str:
    """That of a shared or inline string, without its formatting and its phonetic guide."""
    if len(string) == 1 and string[0].tag == f"{MAIN}t":
        return string[0].text or ""
    rich: Any = Text
    return str(rich.from_tree(string).content)


def _without_prefix(text: str, prefix: str) -> str | None:
    """Some writers put `x:` in every tag. One without it is then in another namespace."""
    if not prefix:
        return text
    bare = text.replace(f"<{prefix}", "<").replace(f"</{prefix}", "</")
    return bare if len(text) - len(bare) == len(prefix) * text.count("<") else None


def _pieces(stream: IO[bytes], end: bytes) -> Iterator[bytes]:
    rest = b""
    while more := stream.read(PIECE_BYTES):
        whole, found, rest = (rest + more).rpartition(end)
        if found:
            yield whole + found
        elif len(rest) > 16 * PIECE_BYTES:
            yield rest
            rest = b""
    yield rest
