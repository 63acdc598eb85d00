"""Whichever reader takes a file, and whatever its encoding, nothing in it is lost or garbled."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backfill_assets_tests.sandbox import findings

pytestmark = pytest.mark.thorough

COLUMNS = {"a": "text", "b": "text"}


@pytest.mark.parametrize(("before", "end"), [("1,x\n", ""), ('1,"x\ny"\n\n', "\n")])
def test_a_last_line_longer_than_duckdbs_buffer_is_refused(desk, before, end):
    message = desk.refusal(f"a,b\n{before}2,{'x' * 35_000_000}{end}", COLUMNS)
    assert "the record is longer than the limit" in message


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(["1,x\n", "2,y", ",", '"', '""', "\n", "\r\n", "\r", " ", "\0", "#", "z"]), max_size=9))
def test_both_readers_find_the_same_rows(desk, pieces):
    def read(title):
        refused = desk.read([desk.deliver(f"{title}a,b\n{''.join(pieces)}")], COLUMNS, format={"delimiter": ","})
        return bool(refused), desk.query("SELECT a, b FROM incoming ORDER BY _row")

    assert read("") == read("A title sends a file to the careful reader\n")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("word", ["Zoë", "£12", "€5", "São Paulo", "\u201cquoted\u201d", "ÉCOLE", "½ kg"])
def test_a_single_word_is_enough_to_tell_the_encoding(desk, encoding, word):
    assert desk.rows(f"a,b\n1,{word}".encode(encoding), COLUMNS) == [("1", word)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_first_accent_may_come_late(desk, encoding):
    assert desk.rows(("a,b\n" + f"1,{'x' * 99}\n" * 9000 + "2,é\n").encode(encoding), COLUMNS)[-1] == ("2", "é")


def test_a_file_that_mixes_encodings_is_refused_or_noted(desk):
    content = "a,b\n1,é\n".encode() + "2,é\n".encode("cp1252")
    assert "line 3: the text is not in the utf-8" in desk.refusal(content, COLUMNS, format={"encoding": "utf-8"})
    desk.rows(content, COLUMNS)
    assert desk.query("FROM guessed") == [(desk.stored,)]


@pytest.mark.parametrize(("encoding", "region"), [("cp1251", "Київ"), ("cp1250", "Łódź"), ("cp1252", "Köln")])
def test_a_guessed_code_page_is_said_and_the_setting_mends_it(shop, encoding, region):
    file = shop.root / shop.deliver(("a", 10, 5, region))
    file.write_bytes(file.read_text().encode(encoding))
    assert "encoding" in findings(shop.run(), "warn")

    shop.configure(sources={"orders": {"format": {"encoding": encoding}}})
    assert "encoding" not in findings(shop.run_and_approve("--kind", "correction"))
    assert shop.value("SELECT region FROM mart.daily") == region


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_only_a_code_page_is_a_guess_and_hashing_does_not_hide_it(shop, encoding):
    shop.configure(sources={"orders": {"columns": {"id": {"type": "text", "personal": "hash"}}}})
    file = shop.root / shop.deliver(("Zoë", 10, 5))
    file.write_bytes(file.read_text().encode(encoding))
    assert ("encoding" in findings(shop.run(), "warn")) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_overrides_the_setting(desk, encoding):
    assert desk.rows("a,b\n1,Łódź\n".encode(encoding), COLUMNS, format={"encoding": "cp1250"}) == [("1", "Łódź")]
