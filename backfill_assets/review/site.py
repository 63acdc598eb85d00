"""What all requests share: one project, the people who are signed in, and the work under way."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from backfill_assets.project.loader import Project, load
from backfill_assets.review.sessions import Sessions
from backfill_assets.review.tasks import Tasks
from backfill_assets.workflow.outcome import Outcome
from backfill_assets.workspace import Workspace

Action = Callable[[Workspace], Outcome]


@dataclass
class Site:
    project: Project
    today: date | None
    is_public: bool
    """Whether other machines can reach it. It then never accepts a typed name."""
    act: Callable[[Workspace, str, Action], Outcome]
    """Takes an action as the named command, so that Dagster's history gets it."""
    sessions: Sessions = field(default_factory=Sessions)
    pages: Tasks = field(default_factory=lambda: Tasks(kept=32))
    decisions: Tasks = field(default_factory=lambda: Tasks(kept=256))
    """Apart from the pages, so that readers never keep a decision waiting."""
    edit_times: dict[Path, float] = field(default_factory=dict)

    def open(self) -> Workspace:
        """For reading. The project's files are loaded again only after an edit."""
        if not (edit_times := self.project.edit_times()) or edit_times != self.edit_times:
            self.project, self.edit_times = load(self.project.root), edit_times
        return Workspace.of(self.project, self.today)
