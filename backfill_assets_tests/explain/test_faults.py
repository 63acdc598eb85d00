"""A failing row leads to its file and line, and no innocent file is blamed."""

import gzip
import json
import shlex
import subprocess

import openpyxl
import pytest

from backfill_assets import sql
from backfill_assets.explain.document import Callout, CodeBlock, Heading, TableBlock
from backfill_assets.ledger import batches
from backfill_assets_tests.explain.test_headline import evidence

pytestmark = pytest.mark.thorough

HEADER = "id,ordered_on,amount,region,version\n"
RANGE = ("2025-01-01", "2025-01-10")
NAMES = HEADER.strip().split(",")
GOOD, BAD = ["good", "2025-01-09", 1, "eu", 1], ["bad", "2025-01-09", None, "eu", 1]


def trace(shop, check="not_null", *arguments, table=None):
    """Run, fail, and return what `show` says of that check."""
    shown = shop.do("show", shop.run(*arguments, code=1)["backfill"])["findings"]
    failed = (one for one in shown if (one["check"], one["status"]) == (check, "fail"))
    return next(one["trace"] for one in failed if table in {None, one["table"]})


def name(entry):
    return entry["path"].rpartition("/")[2]


def lines(found):
    """The suspect rows."""
    return sorted((name(one), one["number"]) for row in found["rows"] for one in row["from"] if one["suspect"])


def at_fault(found):
    return [name(file) for file in found["files"] if file["at_fault"]]


def narrowed(found):
    return sorted(map(name, found["narrowed_to"]))


def deliver_two(shop, bad=("bad", 9, "")):
    shop.deliver(("fine", 9, 1), name="fine.csv")
    shop.deliver(("ok", 9, 1), bad, name="bad.csv")


def check(shop, query):
    shop.configure(checks={"own": {"kind": "sql", "table": "mart.orders", "sql": query}})


def deliver_rate(shop, rate, day="2025-01-09"):
    shop.write("landing/rates/new.csv", f"currency,valid_from,rate\nEUR,{day},{rate}\n")


@pytest.mark.quick
@pytest.mark.parametrize("days", [(), RANGE])
def test_one_bad_file_of_thirteen_is_named_everywhere_and_its_command_lets_the_rest_through(stocked, days):
    for n in range(12):
        stocked.deliver(*((f"late{n}-{k}", 9, 1) for k in range(5)))
    path = stocked.deliver(("ok", 9, 1), ("bad", 9, ""), name="it's $(bad) `one`.csv")
    failed = stocked.cli("run", *days)
    [file] = trace_files(stocked)
    for text in (failed.out, stocked.cli("show", "b2").out, stocked.cli("status").out):
        assert f"from {path}, line 3." in text
        assert f" {file['command']}\n" in text

    blocks = evidence(stocked, "b2")
    assert (blocks[0].title, blocks[0].text) == ("At fault:", f"{path}, line 3.")
    finding = next(block for block in blocks if isinstance(block, Callout) and "not_null" in block.title)
    assert CodeBlock(file["command"]) in finding.blocks
    causes = blocks[blocks.index(Heading("Causes")) + 1]
    assert isinstance(causes, TableBlock)
    assert [list(row[:2]) for row in causes.rows if row[1]] == [[path, "at fault: line 3 (not_null)"]]
    assert causes.rows[0][0] == path

    stocked.do(*shlex.split(file["command"])[1:])
    assert f"{path} is set aside already." in stocked.cli("status").out
    assert stocked.run()["status"] == "published"
    assert stocked.revenue(9) == 200 + 12 * 5


def trace_files(shop):
    return [file for one in shop.do("show", "b2")["findings"] if one["trace"] for file in one["trace"]["files"]]


def test_the_command_is_safe_in_a_shell_whatever_the_sheet_is_called(stocked):
    write_workbook(stocked.root / "landing/orders/late.xlsx", sheet="it's $(echo x) `y`")
    [file] = trace(stocked)["files"]
    printed = subprocess.run(["sh", "-c", f"printf '%s\\n' {file['command']}"], capture_output=True, text=True)
    assert printed.stdout.splitlines()[-1] == "row 5 of sheet it's $(echo x) `y` fails not_null"


def write_workbook(path, sheet="Orders"):
    book = openpyxl.Workbook()
    book.active.title = sheet
    for row in (["Orders of the week"], NAMES, GOOD, [], BAD):
        book.active.append(row)
    book.save(path)


def write_parquet(path):
    rows = ", ".join(f"({', '.join(map(sql.literal, row))})" for row in (GOOD, BAD))
    with sql.connect() as db:
        db.execute(f"COPY (FROM (VALUES {rows}) t({sql.names(NAMES)})) TO {sql.literal(path)} (FORMAT parquet)")


LAST = "bad,2025-01-09,,eu,1\n"
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in (GOOD, BAD)]
FILES = {
    "titled.csv": (f"Orders of the week\n\n{HEADER}good,2025-01-09,1,eu,1\n{LAST}", "line", 5),
    "broken.csv": (f'{HEADER}good,2025-01-09,1,"two\nmore\nlines",1\n\n{LAST}', "line", 6),
    "windows.csv": (f"{HEADER}\ngood,2025-01-09,1,eu,1\n,,,,\n{LAST}".replace("\n", "\r\n"), "line", 5),
    "skipped.csv": (f"{HEADER}unread,2025-01-09,many,eu,1\nshort,row\n{LAST}", "line", 4),
    "packed.csv.gz": (gzip.compress(f"{HEADER}good,2025-01-09,1,eu,1\n\n{LAST}".encode()), "line", 4),
    "lines.jsonl": ("\n\n".join(map(json.dumps, RECORDS)), "line", 3),
    "array.json": (json.dumps(RECORDS, indent=2), "record", 2),
    "book.xlsx": (write_workbook, "row", 5),
    "columns.parquet": (write_parquet, "record", 2),
}


@pytest.mark.parametrize("file", FILES)
def test_the_place_is_the_one_that_an_editor_shows(shop, file):
    shop.configure(sources={"orders": {"bad_rows": "2"}})
    shop.stock()
    content, unit, number = FILES[file]
    path = shop.root / "landing/orders" / file
    if callable(content):
        content(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    [[origin]] = (row["from"] for row in trace(shop)["rows"])
    assert (name(origin), origin["unit"], origin["number"]) == (file, unit, number)


def test_a_file_with_personal_columns_keeps_its_lines(shop):
    shop.configure(sources={"orders": {"columns": {"id": {"type": "text", "personal": "hash"}}}})
    shop.stock()
    shop.write("landing/orders/late.csv", FILES["broken.csv"][0])
    assert lines(trace(shop)) == [("late.csv", 6)]


MODELS = {
    "renamed": "SELECT day, id AS order_no, region AS id, amount AS usd FROM staging.orders",
    "keyless": "SELECT day, amount AS usd FROM staging.orders",
    "two steps on": "SELECT day, 'x' || id AS id, usd * 2 AS usd FROM mart.orders",
    "stars and ctes": """WITH a AS (FROM staging.orders), b AS (SELECT a.*, amount AS usd FROM a)
        SELECT * FROM b WHERE region = 'us' UNION ALL SELECT *, amount FROM staging.orders WHERE region = 'eu'""",
    "ranked": """SELECT day, amount AS usd FROM (
        SELECT *, row_number() OVER (PARTITION BY day, id ORDER BY version) AS n FROM staging.orders) WHERE n = 1""",
    "grouped by its key": "SELECT day, id, sum(amount) AS usd FROM staging.orders GROUP BY ALL",
    "beside a total": """SELECT o.day, o.amount AS usd, t.n FROM staging.orders o
        JOIN (SELECT day, count(*) AS n FROM staging.orders GROUP BY day) t USING (day)""",
    "raw": "SELECT day, amount AS usd FROM raw.orders",
}


@pytest.mark.parametrize("model", MODELS)
def test_a_row_is_followed_through_a_model(shop, model):
    shop.model("mart.other", MODELS[model])
    shop.configure(models={"mart.other": {"not_null": ["usd"]}})
    shop.stock()
    deliver_two(shop)
    found = trace(shop, table="mart.other")
    assert (lines(found), at_fault(found)) == ([("bad.csv", 3)], ["bad.csv"])


QUERIES = {
    "staging": "SELECT * FROM staging.orders WHERE amount < 0",
    "a few columns": "SELECT id AS which FROM staging.orders WHERE amount < 0 AND day IN (FROM days) -- why",
    "a model": "SELECT day, id FROM mart.orders WHERE region = 'mars'",
}


@pytest.mark.parametrize("query", QUERIES)
def test_a_row_is_followed_through_the_query_of_a_check(shop, query):
    check(shop, QUERIES[query])
    shop.stock()
    deliver_two(shop, ("bad", 9, -5, "mars"))
    found = trace(shop, "own")
    assert (lines(found), at_fault(found)) == ([("bad.csv", 3)], ["bad.csv"])


@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "null_rate", "table": "staging.orders", "column": "amount", "at_most": "0"},
        {"kind": "null_rate", "table": "mart.orders", "column": "usd", "at_most": "0"},
        {"kind": "known_record", "table": "mart.orders", "where": "id = 'eu9'", "expect": "usd = 100"},
        {"kind": "sql", "table": "mart.orders", "sql": "FROM mart.orders WHERE usd IS NULL"},
    ],
)
def test_a_null_is_followed_to_the_one_of_two_new_files_that_has_it(shop, settings):
    shop.configure(checks={"own": settings})
    shop.stock()
    deliver_two(shop, ("eu9", 9, "", "eu", 2))
    deliver_rate(shop, 1)
    found = trace(shop, "own", *RANGE)
    assert (lines(found), at_fault(found)) == ([("bad.csv", 3)], ["bad.csv"])


def test_a_null_in_a_dimension_is_not_blamed_on_the_new_orders_that_use_it(stocked):
    stocked.deliver(("fine", 9, 1), name="fine.csv")
    deliver_rate(stocked, "")
    found = trace(stocked, "not_null", *RANGE)
    assert (set(lines(found)), at_fault(found)) == ({("new.csv", 2)}, ["new.csv"])
    stocked.do(*shlex.split(found["files"][0]["command"])[1:])
    stocked.run()
    assert stocked.revenue(9) == 201


def test_a_rate_that_breaks_published_orders_is_at_fault(shop):
    check(shop, "FROM mart.orders WHERE usd < 0")
    shop.stock()
    deliver_rate(shop, -1)
    assert at_fault(trace(shop, "own")) == ["new.csv"]


def test_a_rate_is_not_at_fault_for_a_row_that_failed_before(shop):
    shop.deliver(("refund", 9, -5))
    shop.stock()
    check(shop, "FROM mart.orders WHERE usd < 0")
    deliver_rate(shop, 1.01)
    found = trace(shop, "own", *RANGE)
    assert (at_fault(found), found["rows"][0]["doubt"]) == ([], "The published rows may fail this check too.")


def test_of_two_new_rows_that_make_one_value_neither_is_blamed(shop):
    check(shop, "FROM mart.orders WHERE usd < 0")
    shop.stock()
    deliver_two(shop, ("bad", 9, -5))
    deliver_rate(shop, 1.01)
    found = trace(shop, "own", *RANGE)
    assert (lines(found), at_fault(found)) == ([("bad.csv", 3), ("new.csv", 2)], [])


@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "unmatched", "columns": ["region"], "against": "staging.regions"},
        {"kind": "sql", "sql": "FROM staging.orders ANTI JOIN staging.regions USING (region)"},
        {"kind": "sql", "sql": "FROM staging.orders WHERE region NOT IN (SELECT region FROM staging.regions)"},
        {"kind": "null_rate", "table": "mart.placed", "column": "zone", "at_most": "0"},
    ],
)
def test_a_row_with_no_partner_is_a_suspect_since_the_other_table_may_lack_one(shop, settings):
    columns = {"region": "text", "zone": "text", "valid_from": "date"}
    regions = {"kind": "dimension", "path": "landing/regions", "key": ["region"], "valid_from": "valid_from"}
    shop.write("landing/regions/all.csv", "region,zone,valid_from\neu,east,2024-01-01\nus,west,2024-01-01\n")
    shop.model(
        "mart.placed",
        """SELECT o.day, o.id, r.zone FROM staging.orders o
        ASOF LEFT JOIN staging.regions r ON o.region = r.region AND o.day >= r.valid_from""",
    )
    shop.configure(
        sources={"regions": regions | {"columns": columns}}, checks={"own": {"table": "staging.orders"} | settings}
    )
    shop.stock()
    deliver_two(shop, ("bad", 9, 1, "mars"))
    found = trace(shop, "own")
    assert (lines(found), at_fault(found)) == ([("bad.csv", 3)], [])
    assert narrowed(found) == []
    assert "or staging.regions lacks one" in found["rows"][0]["doubt"]


def test_of_rows_with_one_key_the_new_one_is_at_fault(shop):
    extracts = {"kind": "extracts", "key": None, "authority": None, "deleted_when": None}
    shop.configure(sources={"orders": extracts})
    shop.stock()
    shop.deliver(("eu9", 9, 100), ("us9", 9, 100, "us"), ("eu2", 9, 100), name="bad.csv")
    found = trace(shop, "key_unique")
    assert (lines(found), at_fault(found)) == ([("bad.csv", 4)], ["bad.csv"])


def test_a_row_of_a_view_is_followed(shop):
    shop.model("shared.amounts", "SELECT day, id, amount FROM staging.orders")
    shop.model("mart.counted", "SELECT day, count(*) AS n FROM shared.amounts GROUP BY day")
    shop.configure(models={"shared.amounts": {"build": "view", "not_null": ["amount"]}})
    shop.stock()
    deliver_two(shop)
    assert lines(trace(shop, table="mart.counted")) == [("bad.csv", 3)]


@pytest.mark.parametrize(
    "query",
    [
        "FROM mart.daily WHERE revenue > 1000",
        "SELECT day, sum(amount) FROM staging.orders GROUP BY day HAVING sum(amount) > 1000",
        "FROM staging.orders QUALIFY sum(amount) OVER (PARTITION BY day) > 1000",
        "FROM staging.orders WHERE day IN (SELECT day FROM mart.daily WHERE revenue > 1000)",
        """SELECT r.currency, o.day FROM staging.rates r, staging.orders o GROUP BY ALL HAVING max(o.amount) > 1000
        ORDER BY ALL""",
    ],
)
def test_an_aggregate_is_not_guessed_at_and_only_the_files_of_its_days_are_listed(shop, query):
    check(shop, query)
    shop.stock()
    deliver_two(shop, ("huge", 9, 5000))
    shop.deliver(("elsewhere", 8, 1), name="elsewhere.csv")
    found = trace(shop, "own", *RANGE)
    assert (at_fault(found), narrowed(found)) == ([], ["bad.csv", "fine.csv"])
    assert lines(found) == []
    assert "It cannot be traced to a line" in shop.cli("status").out


def test_no_file_is_blamed_for_what_an_edit_to_a_model_breaks(stocked):
    stocked.deliver(("a", 9, 1), name="fine.csv")
    stocked.model("mart.orders", "SELECT day, id, region, nullif(amount, 1) AS usd FROM staging.orders")
    found = trace(stocked, "not_null", "--kind", "correction")
    assert found["files"] == []
    assert found["rows"][0]["doubt"] == "The logic of mart.orders changes too, which may be the cause."


def test_a_python_model_is_not_followed(shop):
    shop.write("models/mart/frame.py", "def model(staging_orders):\n    return staging_orders[['day', 'amount']]\n")
    shop.configure(models={"mart.frame": {"columns": {"day": "date", "amount": "double"}, "not_null": ["amount"]}})
    shop.stock()
    deliver_two(shop)
    found = trace(shop, table="mart.frame")
    assert "mart.frame is a Python model" in found["rows"][0]["doubt"]
    assert narrowed(found) == ["bad.csv", "fine.csv"]


def test_a_model_that_fails_to_build_lists_the_files_of_its_day(shop):
    shop.model("mart.numbered", "SELECT day, if(amount = 7, id::INTEGER, 0) AS n FROM staging.orders")
    shop.stock()
    shop.deliver(("bad", 9, 7), name="bad.csv")
    shop.deliver(("elsewhere", 8, 1), name="elsewhere.csv")
    assert narrowed(trace(shop, "build", *RANGE)) == ["bad.csv"]


def test_a_refused_file_is_first_under_causes(stocked):
    stocked.deliver(("fine", 9, 1), name="fine.csv")
    path = stocked.deliver(("bad", 9, "many"), name="unread.csv")
    blocks = evidence(stocked, stocked.run(*RANGE, code=1)["backfill"])
    assert list(blocks[blocks.index(Heading("Causes")) + 1].rows[0][:2]) == [path, "at fault: delivery"]


def test_the_command_says_when_it_takes_out_published_rows_too(stocked):
    stocked.deliver(("ok", 8, 1), ("bad", 9, ""), name="bad.csv")
    assert "aside, and take out its 1 published row too" in stocked.cli("run").out


def test_the_finding_is_shown_when_the_files_behind_it_are_gone(stocked):
    deliver_two(stocked)
    stocked.run(code=1)
    with stocked.open() as ws:
        bad = next(batch for batch in batches.all_batches(ws.ledger).values() if batch.path.endswith("bad.csv"))
        ws.store.path(bad.file).unlink()
    assert "from landing/orders/bad.csv, at a line that cannot be read" in stocked.cli("show", "b2").out
    for file in (stocked.root / ".backfill/store/landed").rglob("*.parquet"):
        file.unlink()
    shown = stocked.cli("show", "b2")
    assert (shown.code, "1 row with no usd" in shown.out, "cannot be traced" in shown.out) == (0, True, True)


def test_a_childs_row_is_followed_and_one_of_several_in_a_total_is_only_a_suspect(shop):
    columns = {"line": "text", "id": "text", "price": "integer"}
    source = {"kind": "changes", "path": "landing/lines", "key": ["line"], "parent": "orders", "columns": columns}
    shop.configure(sources={"lines": source | {"not_null": ["price"]}})
    check(
        shop,
        "SELECT o.id FROM staging.orders o JOIN staging.lines l USING (id) GROUP BY ALL HAVING sum(price) > 100",
    )
    shop.write("landing/lines/first.csv", "line,id,price\na,eu9,100\n")
    shop.stock()
    shop.write("landing/lines/more.csv", "line,id,price\nb,us8,\nc,eu9,1\n")
    found = trace(shop, "not_null", *RANGE)
    assert (lines(found), at_fault(found)) == ([("more.csv", 2)], ["more.csv"])
    found = trace(shop, "own", *RANGE)
    assert (lines(found), at_fault(found)) == ([("more.csv", 3)], [])


def test_a_later_partial_update_is_not_blamed_for_a_field_that_it_left_alone(shop):
    shop.configure(sources={"orders": {"partial_updates": True}})
    shop.stock()
    shop.deliver(("eu9", 9, "", "eu", 2), name="bad.csv")
    shop.write("landing/orders/later.jsonl", '{"id": "eu9", "version": 3, "region": "us"}\n')
    found = trace(shop)
    assert (("bad.csv", 2) in lines(found), at_fault(found)) == (True, [])


def test_a_row_on_no_day_that_is_built_is_followed(shop):
    shop.model("mart.shifted", "SELECT if(amount = 7, NULL, day) AS day, id FROM staging.orders")
    shop.stock()
    deliver_two(shop, ("bad", 9, 7))
    assert lines(trace(shop, "day_boundary")) == [("bad.csv", 3)]


def test_the_command_takes_the_bytes_that_failed_when_the_path_has_been_overwritten(stocked):
    deliver_two(stocked)
    [file] = trace(stocked, "not_null", *RANGE)["files"]
    stocked.deliver(("other", 8, 2), name="bad.csv")
    stocked.run("2025-01-08", "2025-01-08")
    assert f"bad.csv (batch {file['batch']}, which has been overwritten since)" in stocked.cli("show", "b2").out
    stocked.do(*shlex.split(file["command"])[1:])
    stocked.run()
    assert (stocked.revenue(8), stocked.revenue(9)) == (202, 201)


def test_a_published_row_that_loses_its_partner_leads_to_the_dimensions_file(shop):
    shop.configure(sources={"rates": {"deleted_when": "rate = 0"}})
    shop.model(
        "mart.orders",
        """SELECT o.day, o.id, o.region, o.amount * r.rate AS usd FROM staging.orders o
        LEFT JOIN staging.rates r ON o.day >= r.valid_from AND (o.day < r.valid_to OR r.valid_to IS NULL)""",
    )
    shop.stock()
    shop.deliver(("fine", 9, 1), name="fine.csv")
    deliver_rate(shop, 0, "2025-01-10")
    found = trace(shop, "not_null", *RANGE)
    assert (found["files"], narrowed(found)) == ([], ["new.csv"])
    assert "published already, and now matches nothing in staging.rates" in found["rows"][0]["doubt"]


def test_a_file_is_not_at_fault_for_nulls_that_the_check_allows(shop):
    shop.configure(checks={"own": {"kind": "null_rate", "table": "staging.orders", "column": "region", "at_most": "1"}})
    shop.stock()
    shop.deliver(("allowed", 8, 1, ""), name="fine.csv")
    shop.deliver(("a", 9, 1, ""), ("b", 9, 1, ""), name="bad.csv")
    found = trace(shop, "own", *RANGE)
    assert (lines(found), at_fault(found), narrowed(found)) == ([("bad.csv", 2), ("bad.csv", 3)], [], ["bad.csv"])
