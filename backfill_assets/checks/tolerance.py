"""A settled figure moves only within its tolerance, or with its owner's approval."""

from collections.abc import Iterator
from decimal import Decimal

from backfill_assets.checks.anchors import Anchors
from backfill_assets.checks.contracts import Contract
from backfill_assets.core import figures
from backfill_assets.core.contracts import Metric
from backfill_assets.core.figures import Move
from backfill_assets.core.findings import Finding
from backfill_assets.core.values import allowed


def check_tolerance(contract: Contract) -> Iterator[Finding]:
    metric, anchors = contract.metric, Anchors(contract)
    if not (periods := anchors.protected):
        yield contract.finding("tolerance", "pass", (), "No settled figure moves.", numbers={"largest_move_percent": 0})
        return
    after = contract.after(periods)
    moves = list(figures.moves(anchors.figures(periods), after))
    breaches = [move for move in moves if (move.segment or not metric.by) and _breaches(metric, move)]
    if metric.by and (metric.tolerance.endswith("%") or not Decimal(metric.tolerance)):
        # A ratio's total can move while no segment's does.
        known = {move.period for move in breaches}
        breaches += [
            move for move in moves if not move.segment and move.period not in known and _breaches(metric, move)
        ]
    if metric.direction:
        # Judged on this step alone: a fall is a fall even where the figure stays above its anchor.
        steps = figures.moves(contract.before(periods, anchors.baseline), after)
        wrong = [move for move in steps if move.change and (move.change > 0) != (metric.direction == "up")]
        breaches = list(dict.fromkeys([*breaches, *wrong]))
    sizes = (move.size * 100 for move in moves if move.old and move.new is not None)
    numbers = {"largest_move_percent": max(sizes, default=0)}
    limit = metric.tolerance + (f", {metric.direction} only" if metric.direction else "")
    if breaches:
        breached = {move.period for move in breaches}
        days = [day for day in anchors.changed if periods.get(day) in breached]
        since = ", counting earlier corrections" if breached & anchors.moved_before(periods) else ""
        message = f"{contract.name} moves past its tolerance ({limit}{since}):"
        shown = contract.marked_if_partial(breaches, periods, "settled")
        yield contract.finding("tolerance", "hold", days, message, shown, numbers=numbers)
    else:
        if earlier := anchors.moved_before(periods):
            # Moves count from the anchor, so some may be all an earlier release's. Those are not this one's to show.
            steps = figures.moves(contract.before(periods, anchors.baseline), after)
            own = {(step.period, step.segment) for step in steps}
            moves = [move for move in moves if (move.period, move.segment) in own]
        since = ", counting earlier corrections" if any(move.period in earlier for move in moves) else ""
        message = f"{contract.name} stays within its tolerance ({limit}{since}){':' if moves else '.'}"
        shown = contract.marked_if_partial(moves, periods, "settled")
        yield contract.finding("tolerance", "pass", contract.changed & periods.keys(), message, shown, numbers=numbers)


def _breaches(metric: Metric, move: Move) -> bool:
    return move.old is None or move.new is None or abs(move.change) > allowed(metric.tolerance, move.old)
