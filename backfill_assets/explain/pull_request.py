"""The diff of a scratch run, as a comment for a pull request."""

from backfill_assets.core.backfills import Backfill
from backfill_assets.explain import diff, document, sections
from backfill_assets.explain.comparison import Comparison
from backfill_assets.explain.document import Aside, Block, Callout, Heading

LIMIT = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""


def markdown(comparison: Comparison, backfill: Backfill) -> str:
    """A scratch backfill's id and release number mean nothing afterwards, so neither is named."""
    against = f"against release {comparison.old.release.number}"
    outlook = "change nothing" if backfill.state == "unchanged" else sections.outlook(backfill)
    blocks: list[Block] = [
        Heading("What this change does to the data"),
        Callout("info", f"It would {outlook}.", f"It was built {against}; nothing was published."),
        *sections.findings(backfill.findings),
        *(Heading(block.text, 3) if isinstance(block, Heading) else block for block in diff.blocks(comparison)),
    ]
    kept: list[Block] = []
    size = 0
    for block in blocks:
        size += len(document.markdown([block])) + 2
        if size > LIMIT:
            return document.markdown([*kept, Aside("The rest is too long for a comment.")])
        kept.append(block)
    return document.markdown(kept)
