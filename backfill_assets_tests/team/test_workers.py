"""One backfill across Celery workers that share only PostgreSQL and a bucket. The tests go on from each other."""

from contextlib import ExitStack

import pytest

from backfill_assets_tests.servers import execute
from backfill_assets_tests.team import demo
from backfill_assets_tests.team.cluster import PATIENCE, TOGETHER, Cluster

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, postgres, redis, seaweed):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("team"), stack, postgres, redis, seaweed)


@pytest.fixture
def backfilled(cluster):
    if not cluster.machines:
        demo.tell(cluster, faults=True)
    return cluster


def test_a_backfill_outlives_a_killed_worker_and_a_crash_of_postgres(backfilled):
    """`tell` has compared the tables with an embedded build's, and watched for a mix of releases."""
    status = backfilled.backfill(backfilled.project, "status")
    assert (status["release"], status["waiting"], status["behind"]) == (2, [], [])
    backfilled.backfill(backfilled.project, "verify")


def test_postgres_matches_the_oracle_which_would_notice_one_cent(backfilled, shared):
    demo.check_against_oracle(backfilled)
    change = "UPDATE mart.orders SET amount_usd = amount_usd + {} WHERE order_id = 'o1'"
    backfilled.bi.rows(change.format(0.01))
    try:
        assert backfilled.differences_from_oracle(shared / "workload")["mart.orders"] == (1, 1)
    finally:
        backfilled.bi.rows(change.format(-0.01))


def test_no_password_is_written_down(backfilled):
    secrets = [backfilled.postgres.password, backfilled.seaweed.secret]
    tables = {backfilled.history: ["runs", "event_logs"], backfilled.ledger.url: ["backfill_ledger.events"]}
    texts = [str(execute(url, f"SELECT t::text FROM {name} t")) for url, names in tables.items() for name in names]
    for machine in backfilled.machines.values():
        texts += [machine.log.read_text(), (machine.folder / "project/.backfill/dagster/dagster.yaml").read_text()]
    assert not [secret for secret in secrets for text in texts if secret in text]


def test_a_run_that_loses_the_ledger_starts_again_by_itself(backfilled):
    earlier = len(backfilled.runs())
    with backfilled.ledger.holding("LOCK backfill_ledger.seen"):
        backfilled.launch_job("daily_run")
        backfilled.ledger.wait_for_blocked_writer("backfill_ledger.seen", PATIENCE)
        backfilled.postgres.stop()
        backfilled.postgres.start()
    succeeded = "SELECT 1 FROM runs WHERE pipeline_name = 'daily_run' AND status = 'SUCCESS'"
    backfilled.wait(lambda: execute(backfilled.history, succeeded), "the daily run to succeed")
    assert {worker for *_, worker in backfilled.runs()[earlier:]} == {"daily"}


def test_a_cancelled_run_ends_and_is_not_retried(backfilled):
    with backfilled.ledger.holding("LOCK backfill_ledger.seen"):
        run = backfilled.launch_job("daily_run")
        backfilled.ledger.wait_for_blocked_writer("backfill_ledger.seen", PATIENCE)
        backfilled.graphql("mutation($id: String!) { terminateRun(runId: $id) { __typename } }", id=run)
        assert backfilled.wait_for_run(run)[1:] == ("CANCELED", "daily")
    assert backfilled.runs()[-1][0] == run


def test_a_target_catches_up_with_no_command(backfilled):
    before = backfilled.bi.rows(TOGETHER)
    backfilled.bi.rows("DROP TABLE mart.daily_revenue")
    backfilled.wait(lambda: backfilled.bi.columns("mart.daily_revenue"), "the sensor to start `sync`")
    assert backfilled.bi.rows(TOGETHER) == before


def test_an_owner_signs_in_and_approves_on_a_machine_of_its_own(backfilled, provider):
    demo.approve_with_sign_in(backfilled, provider)
    assert backfilled.bi.value("SELECT count(*) FROM mart.orders WHERE order_id = 'big'") == 1
