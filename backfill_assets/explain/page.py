"""Blocks as one self-contained HTML page."""

from collections.abc import Sequence
from itertools import groupby

import jinja2

from backfill_assets.explain.document import Block, printable


def html(title: str, subtitle: str, blocks: Sequence[Block]) -> str:
    return printable(templates().get_template("page.html").render(title=title, subtitle=subtitle, blocks=blocks))


def templates(*packages: str) -> jinja2.Environment:
    """This package's templates, and those of others that show blocks."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package) for package in (*packages, str(__package__))]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["months"] = lambda days: [list(own) for _, own in groupby(days, lambda day: day.replace(day=1))]
    return environment
