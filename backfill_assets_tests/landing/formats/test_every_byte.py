"""Whichever reader takes a file, and whatever its encoding, nothing in it is lost or garbled."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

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


def test_a_file_that_mixes_encodings_is_refused(desk):
    assert "`format.encoding`" in desk.refusal("a,b\n1,é\n".encode() + "2,é\n".encode("cp1252"), COLUMNS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_overrides_the_setting(desk, encoding):
    assert desk.rows("a,b\n1,Łódź\n".encode(encoding), COLUMNS, format={"encoding": "cp1250"}) == [("1", "Łódź")]
