import gzip
import hashlib

import pytest

from backfill_assets.core.reading import Reading
from backfill_assets.errors import BackfillError
from backfill_assets.landing.formats.erased import write_if_needed

COLUMNS = {
    "email": {"type": "text", "personal": "hash"},
    "name": {"type": "text", "personal": "drop"},
    "amount": "decimal(9,2)",
}
PEOPLE = "Email;Name;Amount;Phone\nann@example.com;Ann;1,5;555-0100\n;Bob;1.200;555-0101\n"


def hashed(text):
    return hashlib.sha256(f"salt{text}".encode()).hexdigest()


def keep(desk, content, columns=COLUMNS, name="a.csv"):
    out = desk.folder / "kept"
    write_if_needed(desk.db, desk.deliver(content, name), Reading(kind="extracts", columns=columns), "salt", (), out)
    return out.read_bytes()


def test_the_kept_file_gives_the_rows_and_holds_nothing_personal(desk):
    kept = keep(desk, PEOPLE)
    assert desk.rows(kept, COLUMNS) == [(hashed("ann@example.com"), "1.50"), (None, "1200.00")]
    assert not any(word in gzip.decompress(kept) for word in (b"ann@", b"Ann", b"Bob", b"555-"))


def test_the_same_delivery_gives_the_same_bytes_and_is_never_hashed_twice(desk):
    assert keep(desk, PEOPLE) == keep(desk, PEOPLE) == keep(desk, keep(desk, PEOPLE))


def test_a_corrected_type_or_name_reads_the_kept_file_again(desk):
    columns = {"person": {**COLUMNS["email"], "aliases": ["email"]}, "amount": "text"}
    assert desk.rows(keep(desk, PEOPLE), columns) == [(hashed("ann@example.com"), "1,5"), (None, "1.200")]


def test_one_person_has_one_hash_however_the_number_is_spelt(desk):
    columns = {"id": {"type": "bigint", "personal": "hash"}}
    assert desk.rows(keep(desk, "id\n17850.0\n17850\nN/A\n", columns), columns) == [(hashed(17850),)] * 2 + [(None,)]


def test_a_value_from_the_path_is_hashed_too(desk):
    columns = {"n": "integer", "user": {"type": "text", "personal": "hash", "from_path": "user"}}
    assert desk.rows(keep(desk, "n\n1\n", columns, "user=ann/a.csv"), columns, "user=ann/a.csv") == [
        ("1", hashed("ann"))
    ]


def test_a_shifted_row_keeps_its_line_but_none_of_its_values(desk):
    kept = keep(desk, PEOPLE + "x;Smith;Carl;2;555\n")
    assert b"Carl" not in gzip.decompress(kept)
    assert "line 4: the row has 5 fields" in desk.refusal(kept, COLUMNS)


@pytest.mark.parametrize("content", ["ann@example.com;Ann;1,5\n", PEOPLE + '"ann@example.com'])
def test_a_file_that_cannot_be_parsed_is_not_echoed_or_kept(desk, content):
    with pytest.raises(BackfillError, match=r"in/a\.csv") as raised:
        keep(desk, content)
    assert "ann@" not in str(raised.value)
    assert not (desk.folder / "kept").exists()


def test_an_original_is_never_passed_off_as_hashed(desk):

    assert "stored before column email was marked personal" in desk.refusal(PEOPLE, COLUMNS)
