"""Blocks as one self-contained HTML page."""

from collections.abc import Sequence
from itertools import groupby

from backfill_assets.explain.document import Block, printable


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
