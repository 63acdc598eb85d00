"""What an explanation is made of. One list of blocks is shown on a terminal, as Markdown or as HTML.

Blocks hold plain text, never markup, so each renderer escapes all of it and users' text stays text.
"""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

Tone = Literal["pass", "warn", "hold", "fail", "info"]


class Number(str):
    """A formatted figure. Its column is aligned to the right."""


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Text:
    text: str
    has_commands: bool = False
    """Whether backticks mark commands. Never set for users' text."""


@dataclass(frozen=True)
class Aside:
    """A caption, or a remark that can be skipped."""

    text: str


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, str]]
    as_tiles: bool = False


@dataclass(frozen=True)
class TableBlock:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    @property
    def numeric(self) -> list[int]:
        return [n for n in range(len(self.header)) if any(isinstance(row[n], Number) for row in self.rows)]

    def trimmed(self) -> "TableBlock":
        """Without the columns that are empty in every row."""
        kept = [n for n in range(len(self.header)) if any(row[n] for row in self.rows)]
        return TableBlock([self.header[n] for n in kept], [[row[n] for n in kept] for row in self.rows])


@dataclass(frozen=True)
class CodeBlock:
    text: str
    language: str = ""


@dataclass(frozen=True)
class Chart:
    description: str
    svg: bytes
    narrow_svg: bytes
    """Drawn for a phone. The other's labels would shrink with it."""

    @property
    def uri(self) -> str:
        return _data_uri(self.svg)

    @property
    def narrow_uri(self) -> str:
        return _data_uri(self.narrow_svg)


@dataclass(frozen=True)
class Callout:
    tone: Tone
    title: str
    text: str = ""
    blocks: Sequence["Block"] = ()


@dataclass(frozen=True)
class Fold:
    """Detail that a page keeps shut until it is asked for."""

    title: str
    blocks: Sequence["Block"]
    is_open: bool = False


@dataclass(frozen=True)
class Heatmap:
    """Only a page can show it."""

    days: dict[date, tuple[str, str]]
    """Each day's state, and what to say of it."""
    legend: dict[str, str]


Block = Heading | Text | Aside | Facts | TableBlock | CodeBlock | Chart | Callout | Fold | Heatmap


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(_markdown(blocks))


def printable(text: str) -> str:
    """Control characters spelt out: XML forbids them, and terminals obey them."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]", lambda match: ascii(match[0])[1:-1], text)


def _data_uri(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _markdown(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Heading(text, level):
                yield f"{'#' * level} {escaped(text)}"
            case Text(text, True):
                parts = " ".join(text.split()).split("`")
                yield "".join(f"`{part}`" if n % 2 else _inline(part) for n, part in enumerate(parts))
            case Text(text) | Aside(text):
                yield escaped(text)
            case Facts(pairs):
                yield "\n".join(f"- **{escaped(label)}:** {escaped(value)}" for label, value in pairs)
            case TableBlock(header, rows) if rows:
                rule = ["---:" if n in block.numeric else "---" for n in range(len(header))]
                lines = [[*map(escaped, header)], rule, *([*map(escaped, row)] for row in rows)]
                yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
            case CodeBlock(text, language):
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
                yield f"{fence}{language}\n{printable(text)}\n{fence}"
            case Chart(description):
                yield f"![{escaped(description)}]({block.uri})"
            case Callout(_, title, text, inner):
                yield f"**{escaped(title)}** {escaped(text)}".rstrip()
                yield from _markdown(inner)
            case Fold(title, inner):
                yield f"#### {escaped(title)}"
                yield from _markdown(inner)


def _inline(text: str) -> str:
    # An underscore inside a word is not emphasis, and names such as daily_revenue read better without a backslash.
    return re.sub(r"[\\`*\[\]<>|#~&$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))


def escaped(text: str) -> str:
    """One line that Markdown shows as it is, even at the start of a paragraph."""
    line = _inline(" ".join(text.split()))
    return re.sub(r"^(\d*)([.)](?= |$)|(?<!\d)[-+](?=[ -]|$))", r"\1\\\2", line)
