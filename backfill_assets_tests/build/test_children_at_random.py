"""Whatever arrives, and whatever people decide, children equal a plain recomputation from the admitted rows."""

import os
import random

import pytest

from backfill_assets_tests.build.family import TAXES, Family
from backfill_assets_tests.sandbox import january

pytestmark = pytest.mark.thorough

SEEDS = range(int(os.environ.get("BACKFILL_CHILD_SEEDS", "1")))


def winners(rows, key_length):
    """Rows come in landing order, with their version last. A repeat is no fresher than its first delivery."""
    return {row[:key_length]: row for row in sorted(dict.fromkeys(rows), key=lambda row: row[-1])}


def check(family):
    def raw(name, columns):
        return family.rows(f"SELECT {columns} FROM raw.{name} ORDER BY _batch, _row")

    order_days = dict(family.rows("SELECT id, day FROM staging.orders"))
    lines = [line for line in winners(raw("lines", "line, order_id, price, version"), 1).values() if line[2] >= 0]
    days = {line: order_days[order] for line, order, *_ in lines if order in order_days}
    placed = [(days[line[0]], *line) for line in lines if line[0] in days]
    assert sorted(family.rows("SELECT day, line, order_id, price, version FROM staging.lines")) == sorted(placed)
    assert family.orphans() == sorted(line for line, *_ in lines if line not in days)
    sales = {day: sum(line[3] for line in placed if line[0] == day) for day in days.values()}
    assert dict(family.rows("FROM mart.sales")) == sales
    taxes = [
        (days[line], line, kind, tax)
        for line, kind, tax, _ in winners(raw("taxes", "line, kind, tax, 0"), 2).values()
        if line in days
    ]
    assert sorted(family.rows("SELECT day, line, kind, tax FROM staging.taxes")) == sorted(taxes)


def deliver(family, chance):
    """Few keys, so that most rows move, replace or repeat another. No file has a key twice."""

    def some(prefix, among):
        return [f"{prefix}{n}" for n in chance.sample(range(among), chance.randint(1, 5))]

    def version():
        return chance.randint(1, 3 + family.deliveries * 9) * 1000 + family.deliveries  # often stale, never tied

    def line(name):
        if chance.random() < 0.15:
            return f"{name},,-1,{version()}"
        return f"{name},o{chance.randrange(12)},{chance.randint(1, 99)},{version()}"

    regions, paths = ["eu"] * 6 + ["deleted"], []
    if chance.random() < 0.7:
        days = range(-1, family.today.day + 2)
        paths.append(
            family.deliver(*((id, chance.choice(days), 1, chance.choice(regions), version()) for id in some("o", 10)))
        )
    if chance.random() < 0.8:
        paths.append(family.send("lines", *map(line, some("l", 14))))
    if chance.random() < 0.5:
        paths.append(family.send("taxes", *(f"{name},vat,{family.deliveries}" for name in some("l", 15))))
    return paths


@pytest.mark.parametrize("seed", SEEDS)
def test_incremental_equals_full(tmp_path, seed):
    family, chance = Family(tmp_path, "2025-01-07"), random.Random(seed)
    family.configure(sources={"taxes": TAXES}, engine={"chunk_days": 3})
    family.send("taxes", "l0,vat,0")
    family.deliver(*((f"o{n}", 1 + n % 6, 1) for n in range(7)))
    family.send("lines", *(f"l{n},o{n},5,1" for n in range(9)))
    family.run(january(1), january(4))
    paths = []
    for _ in range(9):
        paths += deliver(family, chance)
        if paths and chance.random() < 0.3:  # a replay, in other bytes
            again = family.root / chance.choice(paths)
            header, *rows = again.read_text().splitlines()
            again.with_name(f"{family.deliveries:03}-again.csv").write_text("\n".join([header, *rows, rows[0]]) + "\n")
        first = chance.randint(1, family.today.day - 2)
        commands = [("run", january(first), january(first + 1)) if chance.random() < 0.3 else ("run",)]
        if paths and chance.random() < 0.25:
            commands.append(("retract", chance.choice(paths), "--by", "ann", "--reason", "test"))
        if chance.random() < 0.15 and family.value("SELECT max(release) FROM ops.releases") > 1:
            commands.append(("rollback", "--by", "ann", "--reason", "test"))
        for command in commands:
            result = family.cli("--json", *command)
            assert result.code in {0, 3}, result.text
            if result.code == 3 and (luck := chance.random()) < 0.8:
                for owner in result.json["waits_for"] or ["ann"]:
                    if luck > 0.6:
                        family.do("reject", result.json["backfill"], "--by", owner)
                        break
                    assert family.cli("approve", result.json["backfill"], "--by", owner).code in {0, 3}
            check(family)
        family.next_day(chance.randint(0, 1))
    family.do("verify", "--rebuild")
