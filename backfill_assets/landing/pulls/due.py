"""Which days of a source to pull, and in which windows."""

from collections.abc import Collection, Iterable, Mapping
from datetime import date
from itertools import groupby

from backfill_assets.core.days import DAY, UNPARTITIONED, runs, span
from backfill_assets.landing.context import Landing
from backfill_assets.ledger import batches
from backfill_assets.ledger.misreadings import revised
from backfill_assets.ledger.pulls import Pulled


def for_range(landing: Landing, name: str, days: Collection[date], state: Mapping[date, Pulled]) -> set[date]:
    """All its days again; but if the same range stopped part way, only those that it has not got."""
    unfinished = {day for day, pulled in state.items() if pulled.owed_to == range_name(days)}
    wanted = landing.settings.sources[name].days_to_pull(days, landing.settings.start)
    again = unfinished or {day for day in wanted if day in days or day < landing.settings.start}
    return again | _outstanding(landing, name, wanted, state)


def for_scheduled_run(landing: Landing, name: str, state: Mapping[date, Pulled]) -> set[date]:
    """What is outstanding, and the newest days again."""
    wanted = landing.settings.sources[name].days_to_pull(
        span(landing.settings.start, landing.last_day), landing.settings.start
    )
    return _outstanding(landing, name, wanted, state) | (wanted & {UNPARTITIONED, *_newest(landing, name)})


def range_name(days: Collection[date]) -> str:
    return f"{min(days)}..{max(days)}"


def windows(landing: Landing, name: str, days: Iterable[date], state: Mapping[date, Pulled]) -> list[list[date]]:
    """Days are always cut at the same places, so that a window can be compared with its last pull.

    The newest go one by one, as tomorrow pulls them again. Those that failed go last, and so hold up no others.
    """
    pull, start, newest = landing.settings.sources[name].pull, landing.settings.start, _newest(landing, name)
    assert pull
    cuts = groupby(sorted(days), lambda day: day if day in newest else (day - start).days // pull.window_days)
    spans = [span(*run) for _, cut in cuts for run in runs(cut)]
    return sorted(spans, key=lambda window: any(state.get(day, Pulled()).error for day in window))


def bounds(landing: Landing, name: str, window: list[date]) -> tuple[date, date]:
    """The first and last day to ask the source for."""
    pull, start = landing.settings.sources[name].pull, landing.settings.start
    assert pull
    if window == [UNPARTITIONED]:
        return pull.since or start, landing.last_day
    return pull.since if pull.since and window[0] < start else window[0], window[-1]


def _newest(landing: Landing, name: str) -> set[date]:
    pull = landing.settings.sources[name].pull
    assert pull
    return set(
        span(
            landing.today - min(pull.refresh_days, (landing.today - landing.settings.start).days) * DAY,
            landing.last_day,
        )
    )


def _outstanding(landing: Landing, name: str, days: Iterable[date], state: Mapping[date, Pulled]) -> set[date]:
    """The days never pulled, failed, still owed, or refused when read: the source may have been mended since."""
    contents = batches.contents_of(
        landing.ledger, revised(landing.ledger, landing.project.logic)[f"raw.{name}"].version
    )
    refused = {
        path
        for path, (_, id) in batches.seen_files(landing.ledger, name).items()
        if id in contents and contents[id].refusal
    }
    done = {
        day for day, pulled in state.items() if pulled.is_complete and not pulled.owed_to and pulled.path not in refused
    }
    return set(days) - done
