"""SIGTERM to a worker that is in the middle of a run. A table lock keeps the run from ending."""

from contextlib import ExitStack, contextmanager

import pytest

from backfill_assets_tests.team.cluster import PATIENCE, Cluster

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, postgres, redis, seaweed):
    with ExitStack() as stack:
        cluster = Cluster(tmp_path_factory.mktemp("team"), stack, postgres, redis, seaweed)
        cluster.begin_embedded_and_move()
        cluster.start_dagster()
        yield cluster


@contextmanager
def stopping_in_a_run(cluster, name):
    """Start a worker, give it a run, and send it SIGTERM. The run goes on when the block ends."""
    cluster.start_worker(name, "daily")
    with cluster.ledger.holding("LOCK backfill_ledger.seen"):
        run = cluster.launch_job("daily_run")
        cluster.wait_for_run(run, "STARTED")  # A sensor can be blocked by that lock too.
        cluster.ledger.wait_for_blocked_writer("backfill_ledger.seen", PATIENCE)
        cluster.machines[name].process.terminate()
        wait_for_log(cluster, name, "Canceling queue")
        yield run


def wait_for_log(cluster, name, text):
    cluster.wait(lambda: text in cluster.machines[name].log.read_text(), f"{name} to log '{text}'")


def exit_code(cluster, name):
    process = cluster.machines[name].process
    cluster.wait(lambda: process.poll() is not None, f"{name} to exit")
    return process.returncode


def test_a_workers_run_ends_once_and_the_next_is_left_to_another(cluster):
    earlier = len(cluster.runs())
    with stopping_in_a_run(cluster, "leaving") as running:
        queued = cluster.launch_job("sync")
        cluster.wait_for_run(queued, "STARTING")
        assert cluster.health_of(running) == "RUNNING"
    assert exit_code(cluster, "leaving") == 0

    cluster.start_worker("relief", "daily")
    cluster.wait_for_run(queued)
    assert cluster.runs()[earlier:] == [(running, "SUCCESS", "leaving"), (queued, "SUCCESS", "relief")]
    cluster.machines["relief"].process.terminate()
    assert exit_code(cluster, "relief") == 0


def test_workers_exit_though_the_broker_is_gone(cluster, redis):
    earlier = len(cluster.runs())
    cluster.start_worker("idle", "backfills")
    with stopping_in_a_run(cluster, "busy") as running:
        redis.stop()
        for name in ("idle", "busy"):
            wait_for_log(cluster, name, "Connection to broker lost")
        cluster.machines["idle"].process.terminate()
        assert exit_code(cluster, "idle") == 0
    assert exit_code(cluster, "busy") == 0
    assert cluster.runs()[earlier:] == [(running, "SUCCESS", "busy")]
    redis.start()
