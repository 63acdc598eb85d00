"""`make team-demo`: a backfill across two workers, on real servers that it starts on loopback and stops again.

With `--faults`, a worker is killed in the middle of a chunk, and PostgreSQL crashes in the middle of the publish.
With `--kills N`, N workers are killed in a row, each in the middle of a chunk.
"""

import argparse
import math
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from backfill_assets.core.days import span
from backfill_assets_tests.review.people import Person
from backfill_assets_tests.sandbox import SHARED
from backfill_assets_tests.servers import NotInstalled, OpenId, Postgres, Redis, Seaweed
from backfill_assets_tests.team.cluster import EARLY, FIRST, LAST, PATIENCE, TOGETHER, Cluster

WORKERS = ["worker-1", "worker-2"]
DAYS = len(span(FIRST, LAST))
KILLS_PER_CHUNK = 3
"""A run is retried three times. One that dies more often is taken to be what kills its workers."""


def tell(cluster, faults, say=print, kills=0):
    if kills:  # Enough chunks to share the kills, and one to spare.
        chunks = math.ceil(kills / KILLS_PER_CHUNK) + 1
        cluster.project.configure(engine={"chunk_days": min(DAYS // chunks, 12)})
    moved = cluster.begin_embedded_and_move()
    assert moved["ledger"] and moved["files"] and moved["runs"] == 1 and not moved["notes"], moved
    say(f"Published {FIRST} to {EARLY} on one machine, and moved it to the team with its {moved['files']} files.")

    cluster.deliver_everything()
    cluster.start_dagster()
    for name in WORKERS:
        cluster.start_worker(name, "backfills")
    cluster.start_worker("daily", "daily")
    say(f"Dagster is at {cluster.url}, with two workers for backfills and one for the daily queue.")

    with cluster.bi.polling(TOGETHER, pause=0.2) as seen:
        if kills:
            backfill = _launch_with_kills(cluster, kills, say)
        else:
            backfill = _launch_with_faults(cluster, say) if faults else cluster.launch_backfill()
        status = cluster.wait_for_backfill(backfill)
        assert status == "COMPLETED_SUCCESS", (status, cluster.runs())
        cluster.wait(lambda: cluster.bi.rows(TOGETHER)[0][0] == 2, "PostgreSQL to show release 2")
    done = Counter(worker for _, status, worker in cluster.runs(backfill) if status == "SUCCESS")
    assert sorted(done) == WORKERS, cluster.runs()
    say(f"Backfilled to {LAST}: " + ", ".join(f"{name} finished {done[name]} of the runs" for name in WORKERS) + ".")

    assert sorted(release for release, *_ in seen) == [1, 2] and all(len(set(row[1:])) == 1 for row in seen), seen
    say("A reader who polled PostgreSQL throughout saw release 1 and release 2, and never a mix.")

    differences = cluster.differences_from_embedded()
    assert "mart.daily_revenue" in differences and not any(differences.values()), differences
    say(f"All {len(differences)} staging and mart tables in PostgreSQL equal those of an embedded build.")


def check_against_oracle(cluster, say=print):
    differences = cluster.differences_from_oracle(SHARED / "workload")
    assert set(differences.values()) == {(0, 0)}, differences
    say(f"The {len(differences)} tables that the reference workload's oracle recomputes match it too.")


def approve_with_sign_in(cluster, provider, say=print):
    provider.add("fia", groups=["finance-approvers"])
    cluster.environment["REVIEW_SECRET"] = "demo"
    cluster.project.configure(
        owners={"finance": ["group:finance-approvers"], "growth": ["group:finance-approvers"]},
        review={"oidc": provider.settings, "require_sign_in": True},
        history={"settle_days": 7},  # so that the late order restates a settled day
    )
    cluster.deliver_late_order()
    held = cluster.backfill(cluster.project, "run", EARLY, EARLY, "--by", "ana", code=3)
    cluster.backfill(cluster.project, "approve", held["backfill"], "--by", "finance", code=2)
    say(f"A late order is held as {held['backfill']}, and `approve --by finance` is refused: sign-in is required.")

    fia = Person(cluster.start_review_app())
    fia.press(fia.sign_in("fia", f"/sign-in?next=/backfills/{held['backfill']}"), "Approve")
    signed = cluster.bi.rows("SELECT actor, actor_issuer FROM ops.audit_log WHERE action = 'approved'")
    assert signed[-1] == ("fia@example.org", provider.issuer), signed
    assert cluster.bi.rows(TOGETHER)[0][0] == held["release"] + 1
    say(f"Signed in at {provider.issuer} and approved at {fia.url}. PostgreSQL has the release, and who signed it.")


def _launch_with_faults(cluster, say):
    """Table locks stop the work at the wanted moments, so nothing depends on timing."""
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    with cluster.bi.holding("LOCK mart.daily_revenue IN SHARE MODE"):
        with cluster.ledger.holding("LOCK backfill_ledger.versions IN SHARE MODE"):
            backfill = cluster.launch_backfill()
            cluster.ledger.wait_for_blocked_writer("backfill_ledger.versions", PATIENCE)
            cluster.wait(lambda: cluster.ledger.value(waiting) == 2, "both workers to be in a chunk")
            assert cluster.wait_for_run(cluster.launch_job("sync"))[1:] == ("SUCCESS", "daily")
            say("With both workers stuck in a chunk, a run on the daily queue still went through.")
            cluster.machines[WORKERS[0]].stop()
            say(f"Killed {WORKERS[0]} in the middle of its chunk, and started it again with an empty disk.")
            cluster.start_worker(WORKERS[0], "backfills")
        cluster.bi.wait_for_blocked_writer("mart.daily_revenue", PATIENCE)
        cluster.postgres.stop()
        cluster.postgres.start()
    say("Crashed PostgreSQL in the middle of the publish, and started it again.")
    assert ("FAILURE", WORKERS[0]) in [run[1:] for run in cluster.runs(backfill)], cluster.runs()
    return backfill


def _launch_with_kills(cluster, kills, say):
    """A table lock keeps every chunk from ending, so each worker dies with a run in hand."""
    killed = []
    with cluster.ledger.holding("LOCK backfill_ledger.versions IN SHARE MODE"):
        backfill = cluster.launch_backfill()

        def next_victim():
            started = [(run, worker) for run, status, worker in cluster.runs(backfill) if status == "STARTED"]
            return next(((run, worker) for run, worker in started if run not in killed), None)

        for number in range(1, kills + 1):
            run, worker = cluster.wait(next_victim, "a worker to be in a chunk")
            cluster.machines[worker].stop()
            killed.append(run)
            say(f"Kill {number} of {kills}: {worker}, in run {run[:8]}. It starts again with an empty disk.")
            cluster.start_worker(worker, "backfills")
    cluster.wait_for_backfill(backfill)
    failed = [run for run, status, _ in cluster.runs(backfill) if status == "FAILURE"]
    assert set(killed) <= set(failed), cluster.runs()
    say(f"{len(failed)} runs failed. Dagster was reminded of {cluster.reminders()} of their retries.")
    return backfill


def _options():
    parser = argparse.ArgumentParser(description=__doc__)
    trouble = parser.add_mutually_exclusive_group()
    trouble.add_argument("--faults", action="store_true")
    trouble.add_argument("--kills", type=int, default=0, metavar="N")
    options, most = parser.parse_args(), (DAYS - 1) * KILLS_PER_CHUNK
    if not 0 <= options.kills <= most:
        parser.error(f"--kills takes a number from 0 to {most}.")
    return options


def main():
    options = _options()
    began = time.monotonic()

    def say(text):
        print(f"[{time.monotonic() - began:4.0f} s] {text}", flush=True)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    os.environ["BACKFILL_DAGSTER_HISTORY"] = "off"  # for the embedded build that is only compared with
    with ExitStack() as stack:
        try:
            *servers, provider = (stack.enter_context(server()) for server in (Postgres, Redis, Seaweed, OpenId))
        except NotInstalled as missing:
            sys.exit(f"The demo {missing}")
        say("PostgreSQL, Redis, SeaweedFS and an OpenID provider are running on loopback.")
        cluster = Cluster(Path(stack.enter_context(tempfile.TemporaryDirectory())), stack, *servers)
        tell(cluster, options.faults, say, options.kills)
        if SHARED.is_dir():
            check_against_oracle(cluster, say)
        approve_with_sign_in(cluster, provider, say)
    say("Stopped everything that was started.")


if __name__ == "__main__":
    main()
