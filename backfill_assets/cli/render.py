"""Outcomes, backfills and findings on a terminal. Users' text is never read as markup or as escape codes."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

import click

from backfill_assets.core import open_day
from backfill_assets.core.backfills import OPEN, Backfill
from backfill_assets.core.days import count, describe, is_unpartitioned
from backfill_assets.core.findings import BuiltIn, Finding
from backfill_assets.core.releases import Change
from backfill_assets.explain import document as d
from backfill_assets.explain import fault_sections
from backfill_assets.explain.comparison import Comparison, layer_of
from backfill_assets.explain.document import printable
from backfill_assets.explain.status import next_step, state_of
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace

_COLOURS = {
    "pass": "green",
    "published": "green",
    "warn": "yellow",
    "hold": "yellow",
    "held": "yellow",
    "fail": "red",
    "failed": "red",
    "skip": "yellow",
    "+": "green",
    "-": "red",
    "title": "cyan",
}


def say(text: str = "", colour: str | None = None, *, bold: bool = False) -> None:
    """`colour` is what the text is, as `_COLOURS` lists it. Anything else is plain."""
    click.secho(printable(text), fg=_COLOURS.get(colour or ""), bold=bold or None)


def show_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], indent: int = 0, right: Sequence[int] = ()
) -> None:
    """Aligned columns, numbers and `right` to the right. Nothing is cut or wrapped, so that it can be piped."""
    from rich.cells import cell_len

    listed = [list(row) for row in rows]
    cells = [list(map(_cell, row)) for row in [header, *listed] if row]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    numeric = [
        n in right or any(isinstance(row[n], int | float | Decimal) for row in listed) for n in range(len(widths))
    ]
    for n, row in enumerate(cells):
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        line = "  ".join(
            pad + cell if flush else cell + pad for cell, pad, flush in zip(row, pads, numeric, strict=True)
        )
        click.secho(" " * indent + line.rstrip(), dim=True if header and n == 0 else None)


def _cell(value: object) -> str:
    """`str` would write a decimal's zero as 0E-10."""
    text = "" if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value)
    return printable(text).replace("\n", "\\n")


def show_outcome(ws: Workspace, outcome: Outcome) -> None:
    for result in outcome.results:
        show_backfill(ws, result.backfill)
    for problem in outcome.problems:
        show_finding(problem)
    for note in outcome.notes:
        say(note)
    if outcome.status in {"held", "failed", "rejected"}:
        say(f"Readers see release {outcome.release}." if outcome.release else "Nothing is published yet.")
    elif not outcome.results and not outcome.notes:
        say(f"Nothing to do. Release {outcome.release} is up to date.")
    if outcome.incomplete:
        say(f"Incomplete: {describe(outcome.incomplete)}. {open_day.MEANING}", "warn")


def show_backfill(ws: Workspace, backfill: Backfill, *, passes: bool = False) -> None:
    never = ", and will never be published" if backfill.state == "preview" else ""
    say(f"{backfill.id} ({backfill.kind}) {state_of(backfill)}{never}.", backfill.state, bold=True)
    if backfill.change and (passes or backfill.state in {"published", "held", "preview"}):
        show_changes(backfill.change, is_published=backfill.state == "published")
        if ended := Comparison.of(ws, backfill).ended_days:
            say(f"  It {'takes' if backfill.release else 'would take'} {describe(ended)} as ended.")
    traces = fault_sections.traces_of(ws, backfill)
    for finding in sorted(backfill.findings, key=lambda finding: finding.blocks):
        notable = finding.status != "pass" or finding.check in {BuiltIn.EXPECTED, BuiltIn.CONTRACT} or finding.samples
        if passes or (notable and backfill.state != "rejected"):
            trace = fault_sections.trace_of(finding, traces)
            show_finding(finding.model_copy(update={"samples": fault_sections.samples(trace)}) if trace else finding)
            for block in fault_sections.blocks(trace) if trace else ():
                say(" " * (9 if isinstance(block, d.CodeBlock) else 7) + block.text.replace("\n", "\\n"))
    if backfill.state in OPEN:
        review = f"Review it with `backfill report {backfill.id}`. " if backfill.waits_for and backfill.change else ""
        say(review + next_step(ws, backfill))


def show_changes(change: Change, *, is_published: bool) -> None:
    changed, removed = ("changed", "removed") if is_published else ("would change", "would be removed")
    rows = [
        [name, changed, "as a whole" if is_unpartitioned(days) else f"{count(len(days), 'day')}: {describe(days, 2)}"]
        for name, days in change.changed.items()
        if days and name not in change.removed
    ]
    rows += [[name, removed, ""] for name in change.removed]
    show_table([], sorted(rows, key=lambda row: (layer_of(row[0]), row[0])), 2)


def show_finding(finding: Finding) -> None:
    about = " ".join(filter(None, [finding.check, None if finding.metric else finding.table]))
    cleared = f" {finding.clearance}." if finding.cleared_by else ""
    status = "pass" if finding.cleared_by else finding.status
    label = {"hold": "approved", "fail": "waived"}[finding.status] if finding.cleared_by else status
    click.echo(
        f"  {click.style(label.upper(), fg=_COLOURS[status])} {printable(f'{about}: {finding.message}{cleared}')}"
    )
    if finding.samples and status != "pass" and not finding.is_built_in(BuiltIn.DELIVERY):
        show_table(list(finding.samples[0]), ([*row.values()] for row in finding.samples), 7)


def show_blocks(shown: Iterable[d.Block]) -> None:
    """Blocks on a terminal, with a blank line before each that does not follow its own heading."""
    is_begun = is_joined = False
    for block in shown:
        if isinstance(block, d.TableBlock) and not block.rows:
            continue
        if is_begun and (isinstance(block, d.Heading) or not (is_joined or isinstance(block, d.Aside | d.CodeBlock))):
            say()
        is_begun, is_joined = True, isinstance(block, d.Heading)
        match block:
            case d.Heading(text):
                say(text, bold=True)
            case d.Text(text) | d.Aside(text):
                say(text)
            case d.Facts(pairs):
                show_table([], pairs, 2)
            case d.TableBlock(header, rows):
                show_table(header, rows, 2, right=block.numeric)
            case d.CodeBlock(text, language):
                for line in text.splitlines():
                    say(f"  {line}", line[:1] if language == "diff" else None)
            case d.Callout(tone, title, text, inner):
                say(f"{title} {text}".rstrip(), None if tone == "info" else tone, bold=tone == "info")
                show_blocks(inner)
            case d.Fold(title, inner):
                say(title, "title")
                show_blocks(inner)
