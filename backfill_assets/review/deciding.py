"""Taking a decision from a form. It runs as a task, so a second click or a reload finds the first."""

from collections.abc import Callable
from dataclasses import dataclass

from starlette.responses import Response

from backfill_assets.core.identity import Who
from backfill_assets.core.values import Progress, digest
from backfill_assets.errors import BackfillError, ChangedError, NotAllowedError, UsageError
from backfill_assets.explain.document import Tone
from backfill_assets.explain.status import state_of
from backfill_assets.review import guards
from backfill_assets.review.sign_in import typed_name
from backfill_assets.review.visit import Visit, redirect
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace

MOST_NOTE = 4000


@dataclass(frozen=True)
class Answer:
    """What came of a decision, for the page that follows it."""

    tone: Tone
    lines: list[str]
    page: str
    form: dict[str, str]
    error: BackfillError | None = None

    @property
    def has_changed(self) -> bool:
        return isinstance(self.error, ChangedError)


def decide(visit: Visit, command: str, action: Callable[[Workspace, Who], Outcome], page: str) -> Response:
    """Take the action as the person who is here, and then show `page`."""
    who = visit.who if visit.terms.review.oidc else typed_name(visit)
    site, form = visit.site, visit.form
    assert who is not None
    if len(form.get("note", "")) > MOST_NOTE:
        raise UsageError(f"The note is longer than {MOST_NOTE:,} characters, so nothing was done. Shorten it.")

    def work(progress: Progress) -> Answer:
        progress("Checking it against the live release", 0, 0)
        try:
            with Workspace.open(site.project.root, site.today) as ws:
                ws.progress = progress
                outcome = site.act(ws, command, lambda ws: action(ws, who))
        except BackfillError as error:
            return Answer("warn" if isinstance(error, ChangedError) else "fail", [str(error)], page, form, error)
        return Answer(_tone(outcome), _lines(outcome), page, form)

    key = digest(visit.request.url.path, sorted(form.items()))
    site.decisions.start(_own(visit, key), work)
    return _when_over(visit, key) or redirect(f"/decisions/{key}")


def progress(visit: Visit) -> Response:
    key = visit.request.path_params["key"]
    if not (task := visit.site.decisions.get(_own(visit, key))):
        return redirect("/")  # The app was started again, and the inbox has what still waits.
    return _when_over(visit, key) or visit.render("progress.html", 202, task=task, title="Carrying out your decision")


def last_answer(visit: Visit) -> Answer | None:
    """To the decision that led to this page, if one did."""
    task = visit.site.decisions.get(_own(visit, visit.parameter("after")))
    return task.future.result() if task and task.future.done() else None


def required_note(visit: Visit) -> str:
    if not (note := visit.form.get("note")):
        raise UsageError("This needs a reason, for the audit trail. Go back, and give one.")
    return note


def _own(visit: Visit, key: str) -> str:
    """A task is found only from the session that started it."""
    return digest(guards.form_token(visit.request), key)


def _when_over(visit: Visit, key: str) -> Response | None:
    task = visit.site.decisions.get(_own(visit, key))
    if not (task and task.is_over()):
        return None
    answer: Answer = task.future.result()
    if isinstance(answer.error, NotAllowedError):
        raise answer.error
    return redirect(f"{answer.page}?after={key}")


def _tone(outcome: Outcome) -> Tone:
    return "warn" if outcome.lifts_nothing else "fail" if outcome.status == "failed" else "pass"


def _lines(outcome: Outcome) -> list[str]:
    latest = {result.backfill.id: result.backfill for result in outcome.results}
    return [*(f"Backfill {id} {state_of(backfill)}." for id, backfill in latest.items()), *outcome.notes]
