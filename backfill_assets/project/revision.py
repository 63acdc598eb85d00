"""The git revision of a project's files."""

import subprocess
from pathlib import Path

from backfill_assets.project.document import FILE

_READ = FILE, "models/*.sql", "models/*.py", "models/*.y*ml", "macros/*.sql"


def revision(root: Path) -> str | None:
    """The commit, marked `-dirty` if tracked files differ from it, or if it lacks settings, a model or a macro."""
    try:
        commit = _git(root, "describe", "--always", "--abbrev=40", "--dirty", "--exclude=*")
        # Ignored files are listed too: the project reads them all the same.
        untracked = _git(root, "ls-files", "--others", "--", *_READ)
    except (OSError, subprocess.SubprocessError):
        return None
    return f"{commit.removesuffix('-dirty')}-dirty" if untracked else commit


def _git(root: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
