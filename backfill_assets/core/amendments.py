"""How two sets of terms differ, and which of the differences loosen them.

A difference is a loosening unless it is plainly a tightening, so that a setting added later is guarded by default.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from backfill_assets.core.contracts import Formula
from backfill_assets.core.terms import Path, Terms
from backfill_assets.core.values import digest

_NO_TERMS = {"description", *Formula._fields}
"""Fields of a metric that decide no signature, or that change as logic does."""
_AS_WRITTEN = {"canary": "canary.queries", "approve_over_days": "backfills.approve_over_days"}


@dataclass(frozen=True)
class Amendment:
    """One term that differs. None stands for a term that is unset."""

    path: Path
    old: Any
    new: Any
    loosens: bool
    owners: tuple[str | None, ...]
    """Whose protection it concerns, under the old terms. None is anyone."""

    @property
    def name(self) -> str:
        return ".".join([_AS_WRITTEN.get(self.path[0], self.path[0]), *self.path[1:]])

    @property
    def key(self) -> str:
        """What an edit adopts and an owner signs: this term with this very value."""
        return f"{self.name}@{digest(self.new)}"

    @property
    def metric(self) -> str | None:
        return self.path[1] if self.path[0] == "metrics" else None

    @property
    def cuts_periods(self) -> bool:
        """Whether it can move a figure by itself, by changing which days a period has."""
        is_grain = self.path[0] == "metrics" and self.path[2:] == ("grain",)
        return is_grain or (self.path[0] == "calendars" and (self.old is not None or self.path[1] == "month"))

    def __str__(self) -> str:
        if len(self.path) == 2 and self.path[0] in {"metrics", "checks", "calendars", "canary"}:
            what = f"The {self.path[0].removesuffix('s').replace('canary', 'canary query')} {self.path[1]}"
            if self.old is None or self.new is None:
                return f"{what} is {'removed' if self.new is None else 'added'}."
            if self.path[0] == "calendars":
                return f"{what} was edited: {_calendar_edits(self.old, self.new)}."
            if self.path[0] == "checks":
                return f"{what} was a {self.old['kind']} check, and is a {self.new['kind']} check."
        was = f"was {_shown(self.old)} and is {_shown(self.new)}"
        if self.metric:
            return f"The contract of {self.metric} was edited: {self.path[2]} {was}."
        if self.path[0] == "owners":
            return f"Who else may sign for {self.path[1]} {was}."
        return f"The setting {self.name} {was}."


def amendments(old: Terms, new: Terms) -> list[Amendment]:
    """Every term that differs, but the date."""
    found = []
    for path, was, becomes in _differences(old, new):
        loosens, owners = not _tightens(path, was, becomes, old, new), _owners(path, old)
        if newcomer := _newcomer(path, becomes, old):
            loosens, owners = True, (*filter(None, owners if loosens else ()), newcomer)
        found.append(Amendment(path, was, becomes, loosens, owners))
    return found


def _newcomer(path: Path, new: Any, before: Terms) -> str | None:
    """Under sign-in, a new owner signs to become one. With a mistyped address, they could never sign to correct it."""
    owner = new.get("owner") if path[0] == "metrics" and isinstance(new, dict) else new if path[-1] == "owner" else None
    is_new = isinstance(owner, str) and path[0] in {"metrics", "history"} and owner not in before.all_owners
    return owner if is_new and before.review.require_sign_in else None


def _differences(old: Terms, new: Terms) -> Iterator[tuple[Path, Any, Any]]:
    before, after = (terms.model_dump(exclude={"today"}) for terms in (old, new))
    pairs: list[tuple[Path, Any, Any]]
    for block in before:
        if not isinstance(before[block], dict):
            pairs = [((block,), before[block], after[block])]
        else:
            pairs = [
                entry
                for name in {**before[block], **after[block]}
                for entry in _terms_of((block, name), before[block].get(name), after[block].get(name))
            ]
        yield from ((path, was, becomes) for path, was, becomes in pairs if _plain(path, was) != _plain(path, becomes))


def _terms_of(path: Path, old: Any, new: Any) -> list[tuple[Path, Any, Any]]:
    """An entry that both sides have is compared field by field, so that a tightening never waits with a loosening."""
    block = path[0]
    if block in {"models", "sources"} and not (old and new):
        return []  # A table comes and goes by a change of logic.
    if block == "calendars" or not (isinstance(old, dict) and isinstance(new, dict)) or old.keys() != new.keys():
        return [(path, old, new)]
    ignored = _NO_TERMS if block == "metrics" else {"description"}
    return [((*path, field), old[field], new[field]) for field in old if field not in ignored]


def _plain(path: Path, value: Any) -> Any:
    """The order of a list of names means nothing, unless it pairs the columns of a join."""
    if not isinstance(value, tuple):
        return value
    return (value if path[0] == "checks" and path[-1] in {"columns", "against_columns"} else sorted(value)) or None


def _tightens(path: Path, old: Any, new: Any, before: Terms, after: Terms) -> bool:
    if path[0] == "owners":
        return path[1] not in before.all_owners or _tightens_signers(path[1], before, after)
    if path[:2] == ("review", "oidc"):  # Where typed names sign, another provider adds no power.
        return before.review.oidc is None or not before.review.require_sign_in
    if path[0] == "calendars":
        grains = {getattr(entry, "grain", None) for entry in (*before.metrics.values(), *before.checks.values())}
        return path[1] not in grains or (None not in (old, new) and _extends(old, new))
    if len(path) == 2 and path[0] in {"metrics", "checks", "canary"}:
        return old is None
    if path == ("history", "owner"):  # while it is unset, every owner signs in its place
        return old is None and before.all_owners <= {new}
    if _is_left_to_history(path, old, before):
        return bool(new == before.history.owner)
    if path[-1] == "settle_days":
        was = before.history.settle_days if old is None else old
        return bool((after.history.settle_days if new is None else new) <= was)
    rule = _TIGHTENINGS.get(path[-1])
    return bool(rule and rule(old, new))


def _is_left_to_history(path: Path, old: Any, terms: Terms) -> bool:
    """Whether a metric gets its first owner, while the owner of history signs for it."""
    return path[0] == "metrics" and path[2:] == ("owner",) and old is None and bool(terms.default_owner)


def _tightens_signers(owner: str, before: Terms, after: Terms) -> bool:
    """Under sign-in an owner's first signers apply at once, as no one could sign for them. So the last cannot go."""
    could, can = before.can_sign_in(owner), after.can_sign_in(owner)
    if could != can and (before.review.require_sign_in or (can and after.review.require_sign_in)):
        return can
    return set(after.signers(owner)) <= set(before.signers(owner))


def _is_no_wider(old: str, new: str | None) -> bool:
    """A share and an amount cannot be compared."""
    if new is None:
        return False
    was, becomes = Decimal(old.rstrip("%")), Decimal(new.rstrip("%"))
    return not becomes or (old.endswith("%") == new.endswith("%") and becomes <= was)


def _is_no_later(old: int | None, new: int | None) -> bool:
    return new is not None and (old is None or new <= old)


def _is_first_set(old: Any, new: Any) -> bool:
    return not old


_TIGHTENINGS: dict[str, Callable[[Any, Any], bool]] = {
    "tolerance": _is_no_wider,
    "at_most": _is_no_wider,
    "row_tolerance": lambda old, new: _is_no_wider(old or "50%", new),
    "close_after_days": _is_no_later,
    "approve_over_days": _is_no_later,
    "files_per_day": lambda old, new: (new or 0) >= (old or 0),
    "severity": lambda old, new: new == "fail",
    "not_null": lambda old, new: set(new) >= set(old),
    "direction": _is_first_set,
    "owner": _is_first_set,
    "key": _is_first_set,
    "guard_terms": _is_first_set,
    "require_sign_in": _is_first_set,
    "four_eyes": _is_first_set,
}


def _extends(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether a calendar only gains periods after its end."""
    later = [start for name, start in new["periods"].items() if name not in old["periods"]]
    return old["periods"].items() <= new["periods"].items() and bool(later) and (min(later) - old["end"]).days == 1


def _owners(path: Path, terms: Terms) -> tuple[str | None, ...]:
    owners: set[str | None]
    if path[0] == "metrics":
        owners = {terms.metrics[path[1]].owner or terms.default_owner} if path[1] in terms.metrics else set()
    elif path[0] == "owners":
        owners = {path[1]}
    elif path[0] == "calendars" and any(metric.grain == path[1] for metric in terms.metrics.values()):
        owners = {metric.owner or terms.default_owner for metric in terms.metrics.values() if metric.grain == path[1]}
        if any(getattr(check, "grain", None) == path[1] for check in terms.checks.values()):
            owners.update(_owners(("checks",), terms))  # or adding a metric would take the check's periods from them
    elif terms.history.owner and (path[0] not in {"history", "review"} or path[1] == "owner"):
        owners = {terms.history.owner}
    else:
        owners = {*terms.all_owners}
    return tuple(sorted(filter(None, owners))) or (None,)


def _calendar_edits(old: dict[str, Any], new: dict[str, Any]) -> str:
    before, after = old["periods"], new["periods"]
    edits = [f"{name} is removed" for name in before if name not in after]
    for name, start in after.items():
        if name not in before:
            edits.append(f"{name} is added from {start}")
        elif start != before[name]:
            edits.append(f"{name} began on {before[name]} and begins on {start}")
    if old["end"] != new["end"]:
        edits.append(f"it ended on {old['end']} and ends on {new['end']}")
    return ", ".join(edits)


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return ", ".join(value) or "unset"
    if isinstance(value, dict) and "issuer" in value:
        return str(value["issuer"])
    return "unset" if value is None else " ".join(str(value).split())
