"""Errors that are shown to people: each names its cause and the next step."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class BackfillError(Exception):
    """Something failed, and the message says what to do about it."""

    exit_code = 1


class UsageError(BackfillError):
    """The call was wrong."""

    exit_code = 2


class ProjectError(UsageError):
    """A project file is wrong. It has a message for each mistake."""

    def __str__(self) -> str:
        return "\n".join(self.args)


class Mistakes(list[str]):
    """Gathers what is wrong with a project, so that one call can report all of it."""

    @contextmanager
    def gathered(self) -> Iterator[None]:
        try:
            yield
        except ProjectError as error:
            self.extend(error.args)

    def add(self, error: ProjectError) -> None:
        self.extend(error.args)

    def raise_if_any(self) -> None:
        if self:
            raise ProjectError(*dict.fromkeys(self))


class ConflictError(BackfillError):
    """The ledger changed between reading it and writing to it."""


class ChangedError(BackfillError):
    """What a person decided on is no longer as it was shown to them."""


class NotAllowedError(UsageError):
    """The terms do not let this person take this decision."""


class UnavailableError(BackfillError):
    """A server did not answer. The same call may work later."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else all of them."""
    known = sorted(choices)
    same_name = [choice for choice in known if choice.partition(".")[2] == word and not choice.startswith("raw.")]
    if close := same_name or get_close_matches(word, known, n=1):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(known)}." if known else "None is declared."
