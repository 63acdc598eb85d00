"""Writes reference.md and backfill.schema.json from the code: `make docs`. A test fails when they are out of date."""

import json
from collections.abc import Iterator
from pathlib import Path

import click

from backfill_assets.cli.main import SECTIONS, cli
from backfill_assets.project.schema import json_schema

INTRODUCTION = """\
# Reference

Every [command](#commands) and [setting](#settings). [Concepts](concepts.md#words) explains the words. This page is
written from the code by `make docs`.

## Commands

    backfill [--project DIR] [--against PATH_OR_URL] [--today DATE] [--json] COMMAND

`--against` reads production from [a branch](editing.md#on-a-branch), and writes nothing there.
`--today` acts as if it were that date: days up to the one before it have ended, and settle by their age on it.

| Exit code | Meaning |
| --- | --- |
| 0 | Published, or nothing to do. For `approve` and `waive`: recorded. |
| 1 | Something failed. |
| 2 | The call or a project file is wrong. |
| 3 | Something is held. |

With `--json`, standard output is one JSON value; after an error it is `{"status": "failed", "error": ...}`.
For `run` and the decisions it has:

| Field | Value |
| --- | --- |
| `status` | `published`, `unchanged`, `held`, `failed`, `rejected` or `preview`. The worst, if several apply. |
| `backfill` | The id, such as `b7`. The waiting one, if any waits. |
| `release` | The number now live, or null. |
| `changed` | For each table, the days whose published rows changed. An unpartitioned table has the day `all`. |
| `incomplete` | The days that the live release marks as [incomplete](today.md). |
| `waits_for` | The owners who have yet to sign, or `anyone`. |
| `findings`, `notes` | What did not pass, and what else a person should know. |
| `seconds` | The time in the `engine`, and then spent waiting for `dagster`. |

| Environment variable | Effect |
| --- | --- |
| `BACKFILL_PROJECT`, `BACKFILL_TODAY` | As `--project` and `--today`. |
| `BACKFILL_DAGSTER_HISTORY` | `off`: the command is never recorded in Dagster. `wait`: it exits only once it is. |
| `BACKFILL_DAGSTER_API=public` | Use only Dagster's [public API](dagster.md#how-history-gets-there). |
| `DAGSTER_HOME` | Use this Dagster instance, and not the project's own. |
| `PYDANTIC_DISABLE_PLUGINS` | Unless set, `__all__`, for a faster start. Python models and pulls inherit it. |
"""


def pages() -> dict[str, str]:
    lines = [INTRODUCTION, *_commands(), "## Settings\n", *_settings(json.loads(json_schema()))]
    return {"reference.md": "\n".join(lines), "backfill.schema.json": json_schema()}


def _commands() -> Iterator[str]:
    named = {}
    for command in (each for commands in SECTIONS.values() for each in commands):
        inner = getattr(command, "commands", {"": command})
        named |= {f"{command.name} {name}".strip(): each for name, each in inner.items()}
    for name, command in named.items():
        context = click.Context(command, click.Context(cli, info_name="backfill"), name)
        usage = " ".join(filter(None, [name, *command.collect_usage_pieces(context)[1:]]))
        text, _, example = "\n".join(line.strip() for line in command.help.splitlines()).partition("\b")
        yield f"### `{usage}`\n\n{text.strip()}\n"
        if example:
            yield "".join(f"    {line}\n" for line in example.strip().splitlines())
        flags = (each for each in command.params if isinstance(each, click.Option))
        if options := [record for each in flags if (record := each.get_help_record(context))]:
            yield _table(["Option", "Meaning"], [[f"`{flag}`", meaning] for flag, meaning in options])


def _settings(schema: dict) -> Iterator[str]:
    """One table for each block, in the order in which a reader meets them."""
    blocks, shown = [("", schema)], set()
    while blocks:
        path, block = blocks.pop(0)
        rows, inner = [], []
        for name, setting in block["properties"].items():
            default = "required" if name in block.get("required", ()) else setting.get("default")
            default = (
                "" if default in (None, [], {}) else default if default == "required" else f"`{json.dumps(default)}`"
            )
            choices = ", ".join(
                f"`{each}`" for option in [setting, *setting.get("anyOf", ())] for each in option.get("enum", ())
            )
            rows.append([f"`{name}`", default, f"{setting['description']} {choices}".strip()])
            named = ".NAME" if "additionalProperties" in setting or "patternProperties" in setting else ""
            for reference in _references(setting):
                if reference not in shown:
                    shown.add(reference)
                    inner.append((f"{path}.{name}{named}".lstrip("."), schema["$defs"][reference]))
        kind = block["properties"].get("kind", {}).get("const")
        yield f"### `{path or 'backfill.yaml'}`{f', of kind `{kind}`' if kind else ''}\n"
        yield _table(["Setting", "Default", "Meaning"], rows)
        blocks[:0] = inner


def _references(node: object) -> Iterator[str]:
    if isinstance(node, dict) and "$ref" in node:
        yield node["$ref"].rpartition("/")[2]
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _references(child)


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        "| " + " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in line) + " |\n" for line in lines
    )


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text)
