"""Blocks as one self-contained HTML page, and where such a file may be written."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from backfill_assets.errors import UsageError
from backfill_assets.explain.document import Block, printable
from backfill_assets.workspace import Workspace


def html(title: str, subtitle: str, blocks: Sequence[Block]) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.filters["months"] = lambda days: [list(own) for _, own in groupby(days, lambda day: day.replace(day=1))]
    return printable(templates.get_template("page.html").render(title=title, subtitle=subtitle, blocks=blocks))


def save(ws: Workspace, path: Path, text: str) -> Path:
    if path.resolve().is_relative_to(ws.project.state_folder.resolve()) or not path.resolve().parent.is_dir():
        raise UsageError(f"Nothing can be written to {path.parent}. Choose a folder that exists, outside .backfill.")
    path.write_text(text, encoding="utf-8")
    return path
