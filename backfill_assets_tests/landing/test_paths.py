from datetime import date
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backfill_assets.landing.name_dates import settle
from backfill_assets.landing.paths import PathFacts, deliverable, facts, matches, prefix

DAY = date(2025, 1, 31)


@pytest.mark.parametrize(
    "below",
    [
        "2025-01-31.csv",
        "orders_20250131.csv",
        "orders_20250131T020000.csv",
        "orders_20250131020000.csv",
        "orders_2025_01_31_v2.csv",
        "2025/01/31/part-0.csv",
        "2025/01/2025-01-31.csv",
        "dt=2025-01-31/written_20250201.csv",
        "year=2025/month=1/day=31/a.csv",
    ],
)
def test_the_date_is_found_however_it_is_spelt(below):
    found = facts(f"/in/2020-05-05/{below}", "/in/2020-05-05")
    assert (found.date, found.first) == (DAY, None)


@pytest.mark.parametrize(
    "name", ["orders.csv", "2025-13-45.csv", "920250131.csv", "part-20250131-1c2d-4e5f-8a9b-0c1d2e3f4a5b.parquet"]
)
def test_other_digits_are_no_date(name):
    assert facts(f"/in/2020-05-05/{name}", "/in/2020-05-05").date is None


def test_two_dates_in_one_name_are_a_range_even_in_a_dated_folder():
    found = facts("in/dt=2025-02-02/20250131_to_20250101.csv", "in")
    assert (found.first, found.date) == (date(2025, 1, 1), DAY)


def test_folders_and_captures_are_fields():
    found = facts("s3://b/env=x/region=New%20York/web_20250131.csv", "s3://b/env=x/*/{shop}_{date}.csv")
    assert found == PathFacts(DAY, None, {"region": "New York", "shop": "web", "date": "20250131"})


def test_a_source_that_is_one_file_takes_its_date_from_the_name():
    assert facts("in/2025-01-31.csv", "in/2025-01-31.csv").date == DAY


@pytest.mark.parametrize(
    ("pattern", "fixed"),
    [("in/a/", "in/a"), ("in/a.csv", "in/a.csv"), ("in/a_*.csv", "in"), ("s3://b/{x}/a", "s3://b"), ("*.csv", "")],
)
def test_prefix(pattern, fixed):
    assert prefix(pattern) == fixed


@pytest.mark.parametrize(
    ("path", "pattern", "expected"),
    [
        ("in/a/b/c.csv", "in/a", True),
        ("in/ab/c.csv", "in/a", False),
        ("in/a/c.csv", "in/*.csv", False),
        ("in/c.csv", "in/**/*.csv", True),
        ("in/a/b/c.csv", "in/**/*.csv", True),
        ("in/7.csv", "in/[0-9].csv", True),
        ("in/7.csv", "in/[!0-9].csv", False),
        ("Data [old] (1)/c.csv", "Data [old] (1)", True),
        ("in/eu/us.csv", "in/{region}/{region}.csv", False),
    ],
)
def test_matches(path, pattern, expected):
    assert matches(path, pattern) is expected


def test_only_finished_data_files_are_delivered():
    noise = ".a.csv _a.csv ~$a.xlsx a.csv.tmp a.csv.part a.csv.crdownload a.crc _temporary/0/a.csv x.tmp/a.csv README"
    listing = [f"/.hidden/_in/{name}" for name in (*noise.split(), "SOURCE.md", "a.csv", "_dt=1/b.csv")]
    assert deliverable(listing, "/.hidden/_in") == ["/.hidden/_in/_dt=1/b.csv", "/.hidden/_in/a.csv"]


def test_a_folder_waits_for_its_marker_once_the_source_shows_one():
    assert deliverable(["in/1/a.csv", "in/1/_SUCCESS", "in/2/a.csv"], "in/*/*.csv") == ["in/1/a.csv"]
    assert deliverable(["in/1/_SUCCESS", "in/2/a.csv"], "in") == []
    assert deliverable(["in/_SUCCESS", "in/dt=1/a.csv"], "in") == ["in/dt=1/a.csv"]


def test_another_sources_marker_holds_nothing_back():
    assert deliverable(["in/spark/_SUCCESS", "in/a.csv"], "in/*.csv") == ["in/a.csv"]


SYNTAX = r"* ** ? [ ] ! ^ - -- && || ~~ \ / . { } {a} {1} {é} {²} {date} {year} {month} {day} = % %ff _"
WORDS = "a z é 0 1 02 13 31 99 2025 0000 \u0663 Jan may \u017fep"
PIECES = [*SYNTAX.split(), *WORDS.split(), *" \n\0"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=12).map("".join)


@pytest.mark.filterwarnings("error")
@settings(max_examples=300, derandomize=True, deadline=None)
@given(TEXTS, st.lists(TEXTS, max_size=3), st.sampled_from([None, "dmy", "mdy"]))
def test_any_pattern_and_any_names_give_an_answer(pattern, names, setting):
    listing = [pattern, *names, *(f"{prefix(pattern)}/{name}" for name in names)]
    assert pattern.startswith(prefix(pattern))
    assert set(deliverable(listing, pattern)) <= set(listing)
    dating = settle(listing, pattern, setting, {}, DAY)
    assert bool(dating.problem) == (dating.facts.keys() != set(listing))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.from_regex(r"!?[ab^-]{1,4}", fullmatch=True), st.sampled_from("ab-!^c"))
def test_a_set_of_characters_matches_as_in_a_shell(choices, letter):
    assert matches(f"in/{letter}", f"in/[{choices}]") == fnmatchcase(letter, f"[{choices}]")
