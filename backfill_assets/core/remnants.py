"""Remnants: erased values where they are quoted, as in a finding's message or a segment's name."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import Any

from backfill_assets.core.erasures import ERASED

_WORD = re.compile(r"[^\W_]+")


class Remnants:
    """They are found by their words, so that case, quoting and Markdown's escapes hide none."""

    def __init__(self, values: Iterable[str]) -> None:
        self._by_first_word: dict[str, dict[tuple[str, ...], list[str]]] = defaultdict(dict)
        for value in values:
            if words := tuple(word.casefold() for word in _WORD.findall(value)):
                self._by_first_word[words[0]].setdefault(words, []).append(value)

    def found_in(self, text: str) -> set[str]:
        return {value for _, _, values in self._matches(text) for value in values}

    def scrub(self, text: str) -> str:
        for start, end, _ in reversed(list(self._matches(text, longest_only=True))):
            text = f"{text[:start]}{ERASED}{text[end:]}"
        return text

    def scrub_json(self, value: Any, keys: Container[str], is_text: bool = False) -> Any:
        """Only what is under one of `keys` is text. The rest is names and states, which must stay as they are."""
        if isinstance(value, dict):
            return {key: self.scrub_json(item, keys, is_text or key in keys) for key, item in value.items()}
        if isinstance(value, list):
            return [self.scrub_json(item, keys, is_text) for item in value]
        return self.scrub(value) if is_text and isinstance(value, str) else value

    def _matches(self, text: str, longest_only: bool = False) -> Iterator[tuple[int, int, list[str]]]:
        spans = list(_WORD.finditer(text)) if self._by_first_word else []
        words, done = [span[0].casefold() for span in spans], 0
        for n, word in enumerate(words):
            candidates = self._by_first_word.get(word, {}) if n >= done else {}
            for length in sorted({len(candidate) for candidate in candidates}, reverse=True):
                if n + length <= len(words) and (values := candidates.get(tuple(words[n : n + length]))):
                    yield spans[n].start(), spans[n + length - 1].end(), values
                    if longest_only:
                        done = n + length
                        break


def is_telling(value: str) -> bool:
    """Whether a text can be taken for this value wherever it stands. A figure, a date or a small number cannot."""
    if value.isdecimal():
        return len(value) > 4
    return sum(map(str.isalpha, value)) > 0 and len("".join(_WORD.findall(value))) >= (3 if value.isascii() else 2)
