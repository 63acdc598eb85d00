"""The `backfill` command. Commands import the engine when they run, so that `--help` is instant."""

import gc
import os
import sys
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import click

from backfill_assets.cli import (
    checking,
    deciding,
    erasing,
    explaining,
    reading,
    recovering,
    running,
    starting,
    team,
    upkeep,
)
from backfill_assets.cli.session import Day, Session
from backfill_assets.errors import BackfillError, ProjectError, UsageError

SECTIONS: dict[str, list[click.Command]] = {
    "Start here": [starting.demo, starting.init, running.run, reading.status, deciding.approve, reading.query],
    "Open in a browser": [starting.ui, starting.review],
    "Check before a run": [checking.validate, checking.test, running.plan],
    "Decide on a backfill that waits": [
        reading.show,
        explaining.diff,
        explaining.report,
        deciding.reject,
        deciding.waive,
        deciding.canary,
        running.resume,
    ],
    "Explain what changed": [explaining.why, reading.releases, explaining.note, explaining.manifest],
    "Protect reported figures": [deciding.close, deciding.name, recovering.freeze, recovering.unfreeze],
    "Undo a mistake": [
        recovering.rollback,
        recovering.retract,
        recovering.readmit,
        recovering.reassert,
        recovering.rewind,
    ],
    "Erase personal data": [erasing.erase, erasing.erasures],
    "Maintain": [upkeep.verify, upkeep.gc, team.team],
}
_WITH_AGAINST = {
    *("validate", "test", "plan", "run"),
    *("status", "show", "releases", "query"),
    *("diff", "why", "report", "note", "manifest"),
}
"""The commands that change no state. `run` sees to `--scratch` itself."""


def _remember_against(context: click.Context, _: click.Parameter, value: str | None) -> None:
    session = context.ensure_object(Session)
    if value is not None:
        if not value.strip():  # as when CI lacks the secret
            raise UsageError("--against is empty. Give production's project folder, or the URL of its ledger.")
        session.against = value
    if session.against and context.parent and context.command.name not in _WITH_AGAINST:
        raise UsageError(
            f"`{context.command.name}` can write, and --against only reads production. "
            "Leave out --against, and run it where the project is published."
        )


def _global_options(*, on_group: bool) -> list[click.Option]:
    """They work before the command, and after it too."""

    def remember(context: click.Context, option: click.Parameter, value: Any) -> None:
        if value:
            setattr(context.ensure_object(Session), str(option.name), value)

    shared: dict[str, Any] = {"callback": remember, "expose_value": False, "hidden": not on_group, "show_envvar": True}
    return [
        click.Option(
            ["--project"],
            type=click.Path(path_type=Path),
            metavar="DIR",
            envvar="BACKFILL_PROJECT" if on_group else None,
            help="The project's folder. Default: here.",
            **shared,
        ),
        click.Option(
            ["--against"],
            metavar="PATH_OR_URL",
            is_eager=True,
            help="Read production's state, and write nothing there: its folder, or its ledger's PostgreSQL URL.",
            callback=_remember_against,
            expose_value=False,
            hidden=not on_group,
        ),
        click.Option(
            ["--today"],
            type=Day(),
            envvar="BACKFILL_TODAY" if on_group else None,
            help="Act as if it were this date.",
            **shared,
        ),
        click.Option(["--json"], is_flag=True, help="Print one JSON value.", **shared),
    ]


class _Sections(click.Group):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Commands come first, since a newcomer needs none of the options."""
        self.format_commands(ctx, formatter)
        click.Command.format_options(self, ctx, formatter)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(str(command.name).ljust(9), command.get_short_help_str(90)) for command in commands]
                )


cli = _Sections(
    "backfill",
    help="Reprocess history without changing reported figures by accident. `backfill COMMAND --help` has the details.",
    epilog="Exit codes: 0 published or nothing to do, 1 failed, 2 wrong call or project file, 3 held.",
    params=[*_global_options(on_group=True)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
click.version_option(package_name="backfill-assets")(cli)
for _command in chain(*SECTIONS.values()):
    cli.add_command(_command)
for _command in [*cli.commands.values(), *team.team.commands.values()]:
    _command.params += _global_options(on_group=False)


def invoke(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit code. An error that has a cause a person can act on has no traceback."""
    session, mistakes = Session(), list[str]()
    try:
        return int(cli.main(arguments, "backfill", standalone_mode=False, obj=session) or 0)
    except click.ClickException as error:
        error.show()
        message, code = error.format_message(), error.exit_code
    except click.Abort:
        message, code = "Interrupted. Readers keep what they had; `backfill status` shows what is left.", 130
        click.echo(message, err=True)
    except Exception as error:
        if not (explained := _explain(error)):
            raise
        message, code = explained, getattr(error, "exit_code", 1)
        mistakes = list(error.args) if isinstance(error, ProjectError) else []
        click.echo("\n".join(f"Error: {mistake}" for mistake in mistakes or [message]), err=True)
    if session.json or "--json" in arguments:
        session.emit({"status": "failed", "error": message} | ({"errors": mistakes} if mistakes[1:] else {}))
    return code


def _explain(error: Exception) -> str | None:
    if isinstance(error, BackfillError):
        return str(error)
    import duckdb
    import sqlalchemy.exc

    if isinstance(error, OSError | duckdb.OperationalError | duckdb.FatalException | sqlalchemy.exc.OperationalError):
        cause = " ".join(str(getattr(error, "orig", error)).split("\nLINE")[0].split()).rstrip(".")
        advice = "Put that right and run the command again; `backfill verify` checks the stored files."
        return f"{cause}. Nothing was lost. {advice}"
    return None


def main() -> None:
    gc.set_threshold(1_000_000)  # imports and the ledger make many objects and no garbage, and collecting is slow
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # looking for them reads every installed package
    code = invoke(sys.argv[1:])
    gc.freeze()  # nor is there anything to gain by collecting on the way out
    sys.exit(code)
