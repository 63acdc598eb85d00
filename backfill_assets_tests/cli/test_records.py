"""The JSON fields that scripts rely on. A field may be added here, and never renamed or removed."""

FIELDS = {
    "run": "status backfill release changed removed incomplete waits_for findings notes seconds",
    "plan": "release tables logic gaps consumers estimated_seconds notes",
    "status": "release published_at days incomplete uncovered waiting unlanded unmarked pending outside declined"
    " refused edits closed frozen behind releases_behind",
    "show b2": "backfill status kind days scope reason requested_by requested_at release changed removed incomplete"
    " waits_for findings next logic log",
}


def test_each_command_has_its_fields(stocked):
    stocked.deliver(("late", 2, 50))
    fields = {command: " ".join(stocked.cli("--json", *command.split()).json) for command in FIELDS}
    assert fields == FIELDS
