"""`demo`, `init`, `ui` and `review`."""

import gc
import shlex
from contextlib import ExitStack
from pathlib import Path

import click

from backfill_assets.cli.session import Session, pass_session
from backfill_assets.errors import BackfillError, UsageError


@click.command()
@pass_session
def demo(session: Session) -> None:
    """See a backfill held, approved and explained, on sample data. It works in a new folder."""
    from backfill_assets.cli.demo import tell

    tell(session)


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
@click.argument("more", metavar="", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--from",
    "files",
    multiple=True,
    metavar="FILES",
    type=click.Path(path_type=Path),
    help="Read these files or folders, and write a project for them.",
)
@click.option(
    "--from-dbt",
    "manifest",
    metavar="MANIFEST",
    type=click.Path(path_type=Path),
    help="Take the models and tests from this compiled dbt manifest. --from gives its sources' files.",
)
@click.option(
    "--template", type=click.Choice(["orders", "subscriptions"]), help="The example to copy. Default: orders."
)
@pass_session
def init(
    session: Session,
    directory: Path,
    more: tuple[Path, ...],
    files: tuple[Path, ...],
    manifest: Path | None,
    template: str | None,
) -> None:
    """Start a project from your files, a dbt project or an example.

    \b
    backfill init sales --from exports/*.csv
    backfill init ../shop --from-dbt target/manifest.json
    """
    from backfill_assets.examples import templates

    if ((files or manifest) and template) or (more and not files):
        raise UsageError("Give one folder, and either --from FILES or --template NAME.")
    if manifest:
        from backfill_assets.onboarding.from_dbt import from_dbt

        guesses = from_dbt(directory, manifest, [*files, *more], session.today)
        templates.furnish(directory)
    elif files:
        from backfill_assets.onboarding.project import from_files

        guesses = from_files(directory, [*files, *more], session.today)  # a shell pattern expands into `more`
        templates.furnish(directory)
    else:
        templates.copy(template or "orders", directory)
        guesses = [f"Copied the {template or 'orders'} example, with sample data."]
    next_step = f"Read {directory / 'backfill.yaml'}, then: cd {shlex.quote(str(directory))} && backfill run"
    session.answer({"project": directory, "notes": guesses}, *guesses, "", next_step)


@click.command()
@click.option("--port", default=3000, type=click.IntRange(0, 65535), help="The port on 127.0.0.1. Default: 3000.")
@pass_session
def ui(session: Session, port: int) -> None:
    """Start Dagster and the review app, with the daily schedule on."""
    from backfill_assets.cli import history

    with session.open(follow=False) as ws:
        root = ws.project.root
        history.follow(ws, always=True)  # It may be another instance than the last follower's.
    from backfill_assets.defs.server import serve
    from backfill_assets.review.server import serving

    session.share_today()
    with ExitStack() as stack:

        def on_ready(url: str) -> None:
            click.echo(f"Dagster is at {url}. Press Ctrl-C to stop.")
            try:
                click.echo(f"Owners decide at {stack.enter_context(serving(root, session.today, history.recorded))}")
            except BackfillError as error:  # The schedule must run all the same.
                click.echo(f"The review app did not start: {error}", err=True)

        serve(root, port, on_ready)


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="Default: 8300, or a free one if that is taken.")
@click.option("--host", default="127.0.0.1", help="The address to listen on. Any but loopback needs `review.oidc`.")
@pass_session
def review(session: Session, port: int | None, host: str) -> None:
    """Start the web app in which owners approve or reject backfills."""
    from backfill_assets.cli import history
    from backfill_assets.review.server import serving
    from backfill_assets.webserver import stop_on_signal

    gc.set_threshold(10_000)  # Unlike a command, a server lives long enough for garbage to matter.
    with stop_on_signal() as stop, serving(session.project, session.today, history.recorded, host, port) as url:
        session.answer({"url": url}, f"The review app is at {url}", "Press Ctrl-C to stop.")
        stop.wait()
