"""Spotting a source that could take its day from another."""

from collections.abc import Iterator, Sequence

from backfill_assets.onboarding.profile import Draft


def suggest_parents(drafts: Sequence[Draft]) -> Iterator[str]:
    for child in drafts:
        for parent in drafts if not child.day else ():
            key = parent.kind.settings.get("key")
            if parent.day and key and set(key) <= {guess.name for guess in child.guesses}:
                yield (
                    f"{child.name} has no date, but has the key of {parent.name}. To give its rows their day from "
                    f"there, set `parent: {parent.name}` on it, and `kind: changes` with a key on both."
                )
