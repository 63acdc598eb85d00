"""Commands that explain a change: to engineers, to approvers and to finance."""

import json
import sys
from functools import partial
from pathlib import Path

import click

from backfill_assets.cli.output import require_writable
from backfill_assets.cli.session import Session, pass_session, where_option
from backfill_assets.errors import UsageError, suggest

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("subject", required=False, metavar="[ID|RELEASE]")
@click.argument("other", required=False, metavar="[RELEASE]")
@click.option("--select", "tables", multiple=True, metavar="TABLE", help="Only this table and its metrics. Repeatable.")
@click.option(
    "--samples", type=click.IntRange(0, 1000), default=2, help="Sample rows of each kind from each end of the range."
)
@click.option("--all", "every", is_flag=True, help="List every figure that moves, not only the largest moves.")
@pass_session
def diff(
    session: Session, subject: str | None, other: str | None, tables: tuple[str, ...], samples: int, every: bool
) -> None:
    """Compare figures and rows: of a backfill, or of two releases.

    With no argument: the newest backfill that waits, or else the live release.

    \b
    backfill diff b7
    backfill diff 3 5 --select mart.orders
    """
    from backfill_assets.cli import render
    from backfill_assets.explain import diff
    from backfill_assets.explain.comparison import Comparison, find
    from backfill_assets.explain.document import Heading
    from backfill_assets.ledger.names import release_number
    from backfill_assets.workflow.replay import with_old_logic

    with session.open() as ws:
        if subject and other:
            old, new = release_number(ws.ledger, subject), release_number(ws.ledger, other)
            comparison = Comparison.between(ws, old, new, partial(with_old_logic, ws))
        else:
            comparison = Comparison.of(ws, find(ws.ledger, subject), partial(with_old_logic, ws))
        for table in set(tables).difference(comparison.tables):
            raise UsageError(f"Neither side has a table {table}. {suggest(table, comparison.tables)}")
        if session.json:
            return session.emit(diff.to_json(comparison, samples=samples, only=tables))
        blocks = diff.blocks(comparison, most=sys.maxsize if every else 12, samples=samples, only=tables)
        return render.show_blocks([Heading(diff.title(comparison)), *blocks])


@click.command()
@click.argument("metric")
@click.argument("period", required=False)
@where_option("Only this segment. Repeat it for other columns.")
@click.option(
    "--release", metavar="N", help="Explain this release's revision in detail; with --key, answer for that release."
)
@click.option("--all", "every", is_flag=True, help="List and explain every revision.")
@click.option(
    "--key",
    multiple=True,
    metavar="VALUE",
    help="Name a source, not a metric, and trace this key. Once for each key column.",
)
@pass_session
def why(
    session: Session,
    metric: str,
    period: str | None,
    where: tuple[tuple[str, str], ...],
    release: str | None,
    every: bool,
    key: tuple[str, ...],
) -> None:
    """Explain why a figure changed: new data, or new logic.

    PERIOD is a day, week, month, quarter, year, FIRST..LAST, or one of your calendars' periods. Default: all days.

    \b
    backfill why revenue 2025-01
    backfill why orders --key o1234
    """
    from backfill_assets.cli import render
    from backfill_assets.explain import keys, why
    from backfill_assets.ledger.names import release_number
    from backfill_assets.workflow import planning
    from backfill_assets.workflow.replay import with_old_logic

    if key and (period or where or every):
        raise UsageError("--key shows every version of one key. Leave out the period, --where and --all.")
    with session.open() as ws:
        number = None if release is None else release_number(ws.ledger, release)
        if key:
            versions = keys.history(ws, metric, key, number, partial(planning.catalog, ws))
            if session.json:
                return session.emit(keys.to_json(versions))
            return render.show_blocks(keys.blocks(metric, key, versions))
        history = why.history(ws, metric, period, partial(with_old_logic, ws), where=where, release=number, every=every)
        return session.emit(why.to_json(history)) if session.json else render.show_blocks(why.blocks(history))


@click.command()
@click.argument("subject", required=False, metavar="[ID|RELEASE]")
@click.option("--output", "-o", type=_FILE, help="An .html file. Default: report-ID.html in the project.")
@pass_session
def report(session: Session, subject: str | None, output: Path | None) -> None:
    """Write the HTML page from which an approver decides.

    \b
    backfill report b7 -o b7.html
    """
    from backfill_assets.cli import render
    from backfill_assets.explain import report
    from backfill_assets.explain.comparison import Comparison, find
    from backfill_assets.workflow.replay import with_old_logic

    _require_suffix(output, ".html", ".htm")
    with session.open() as ws:
        backfill = find(ws.ledger, subject)
        path = output or ws.project.root / f"report-{backfill.id}.html"
        text = report.html(Comparison.of(ws, backfill, partial(with_old_logic, ws)), backfill)
        require_writable(path, ws.project.state_folder)
        path.write_text(text, encoding="utf-8")
    if session.json:
        return session.emit({"backfill": backfill.id, "path": path})
    return render.say(f"Wrote the report on {backfill.id}. Open {path.resolve().as_uri()}")


@click.command()
@click.argument("subject", required=False, metavar="[ID|RELEASE]")
@click.option("--output", "-o", type=_FILE, help="Write a .md or .html file.")
@pass_session
def note(session: Session, subject: str | None, output: Path | None) -> None:
    """Write the restatement note for finance.

    \b
    backfill note 4 -o restatement.html
    """
    from backfill_assets.cli import render
    from backfill_assets.explain import document, note, page
    from backfill_assets.explain.comparison import Comparison, find
    from backfill_assets.explain.movement import movements_of
    from backfill_assets.workflow.replay import with_old_logic

    _require_suffix(output, ".md", ".html", ".htm")
    with session.open() as ws:
        backfill = find(ws.ledger, subject)
        if not backfill.change:
            raise UsageError(
                f"{backfill.id} has no candidate, so there is nothing to tell. See `backfill show {backfill.id}`."
            )
        comparison = Comparison.of(ws, backfill, partial(with_old_logic, ws))
        movements = movements_of(comparison)
        title, blocks = note.title(comparison, movements), list(note.blocks(comparison, movements))
        text = document.markdown([document.Heading(title), *blocks]) + "\n"
        if output:
            require_writable(output, ws.project.state_folder)
            is_markdown = output.suffix.lower() == ".md"
            output.write_text(text if is_markdown else page.html(title, ws.settings.name, blocks), encoding="utf-8")
        if session.json:
            about = {"backfill": backfill.id, "release": backfill.release, "effect": note.effect(comparison, movements)}
            return session.emit(about | {"title": title, "markdown": text, "path": output})
    return render.say(f"Wrote {output}.") if output else render.show_blocks([document.Heading(title), *blocks])


@click.command()
@click.argument("subject", required=False, metavar="[RELEASE|ID]")
@pass_session
def manifest(session: Session, subject: str | None) -> None:
    """List a release's files, SQL, check results and approvals.

    \b
    backfill manifest 4 > release-4.json
    """
    from backfill_assets.explain.comparison import find
    from backfill_assets.explain.manifest import manifest

    with session.open() as ws:
        if not (live := ws.ledger.head()[0]):
            raise UsageError("Nothing is published yet. Start with `backfill run`.")
        backfill = find(ws.ledger, subject or str(live))
        if not backfill.release:
            raise UsageError(
                f"Only a release has a manifest, and {backfill.id} is not published. See `backfill show {backfill.id}`."
            )
        click.echo(json.dumps(manifest(ws.ledger, backfill.release), indent=2))


def _require_suffix(path: Path | None, *suffixes: str) -> None:
    """Also keeps a slip of the hand from writing over a model or the warehouse."""
    if path and path.suffix.lower() not in suffixes:
        usual = " or ".join(suffix for suffix in suffixes if suffix != ".htm")
        raise UsageError(f"{path.name} must end in {usual}. Rename it.")
