"""A request's scope: the tenants, regions or entities to which it is confined."""

from collections.abc import Iterable

from backfill_assets.errors import UsageError

Scope = tuple[tuple[str, str], ...]
"""Columns with values, as text. A row is in it if each of those columns that it has holds one of that column's."""


def condition(text: str) -> tuple[str, str]:
    """The column and the value in `region=emea`."""
    column, is_set, value = text.partition("=")
    if not is_set:
        raise UsageError(f"{text} has no value. Write it as region=emea.")
    return column.strip(), value.strip().strip("'")


def values_of(scope: Scope, columns: Iterable[str]) -> dict[str, list[str]]:
    """The scope's values for each of these columns that it names. Names match in any case, as in SQL."""
    named = {name: [value for column, value in scope if column.lower() == name.lower()] for name in columns}
    return {name: values for name, values in named.items() if values}


def by_column(scope: Scope) -> dict[str, list[str]]:
    return values_of(scope, (column for column, _ in scope))


def described(scope: Scope) -> str:
    """As `region = eu or us, and tier = gold`."""
    columns = by_column(scope).items()
    return ", and ".join(f"{name} = {' or '.join(value or 'null' for value in values)}" for name, values in columns)


def is_within(scope: Scope, other: Scope) -> bool:
    """Whether every row in a scope is in the other too. No scope has every row."""
    columns = [column for column, _ in other]
    own = values_of(scope, columns)
    return all(name in own and set(own[name]) <= set(values) for name, values in values_of(other, columns).items())
