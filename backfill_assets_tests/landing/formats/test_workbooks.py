"""What a sheet shows is what lands: formulas, merged cells, errors and escapes."""

import io
import zipfile
from random import Random

import openpyxl
import pytest
import xlsxwriter

COLUMNS = {"name": "text", "amount": "decimal(9,2)"}


def saved(rows, finish=lambda sheet, book: None, **options):
    book = xlsxwriter.Workbook(content := io.BytesIO(), options)
    sheet = book.add_worksheet()
    for number, row in enumerate([list(COLUMNS), *rows]):
        sheet.write_row(number, 0, row)
    finish(sheet, book)
    book.close()
    return content.getvalue()


def edited(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return copy.getvalue()


def formulas(results):
    return lambda sheet, book: [sheet.write_formula(cell, "=1+1", None, result) for cell, result in results.items()]


def merged(cells, value):
    return lambda sheet, book: sheet.merge_range(cells, value)


@pytest.mark.parametrize("mode", ["auto", "manual"])
def test_a_formula_saved_as_zero_for_want_of_a_result_is_refused(desk, mode):
    content = saved([["a", 5], ["b", "=B2*2"]], lambda sheet, book: book.set_calc_mode(mode))
    assert "cell B3 was never calculated" in desk.refusal(content, COLUMNS, bad_rows="100%")


def test_a_zero_that_was_calculated_is_read(desk):
    by_excel = edited(saved([["a", "=1-1"]]), b' fullCalcOnLoad="1"', b"")
    assert desk.rows(by_excel, COLUMNS) == [("a", "0.00")]
    with_results = saved([["a"], ["b"]], formulas({"B2": 0, "B3": 2}))
    assert desk.rows(with_results, COLUMNS) == [("a", "0.00"), ("b", "2.00")]


def test_a_formula_in_an_undeclared_column_stops_nothing_and_gives_no_zero(desk):
    assert desk.rows(saved([["a", "=1+1"]]), {"name": "text"}) == [("a",)]
    assert desk.query("SELECT _extra FROM incoming") == [(None,)]


def test_a_merged_label_belongs_to_each_of_its_rows(desk):
    content = saved([[None, 1], [None, 2], [None, 3], [None, 4]], merged("A2:A4", "north"))
    assert desk.rows(content, COLUMNS) == [("north", "1.00"), ("north", "2.00"), ("north", "3.00"), (None, "4.00")]


def test_a_tall_row_is_one_row(desk):
    content = saved([], lambda sheet, book: [sheet.merge_range("A2:A3", "a"), sheet.merge_range("B2:B3", 1)])
    assert desk.rows(content, COLUMNS) == [("a", "1.00")]


def test_cells_merged_across_or_from_the_header_fill_nothing(desk):
    assert desk.rows(saved([], merged("A2:B2", "a")), COLUMNS) == [("a", None)]
    assert desk.rows(saved([[None, 1]], merged("A1:A2", "name")), COLUMNS) == [(None, "1.00")]


def test_a_merged_figure_counts_as_the_setting_says(desk):
    content = saved([["a"], ["b"]], merged("B2:B3", 10))
    assert "cells B2:B3 is merged over several rows. Set `format.merged`" in desk.refusal(content, COLUMNS)
    assert desk.rows(content, COLUMNS, format={"merged": "repeat"}) == [("a", "10.00"), ("b", "10.00")]
    assert desk.rows(content, COLUMNS, format={"merged": "once"}) == [("a", "10.00"), ("b", None)]


@pytest.mark.parametrize("error", ["#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"])
@pytest.mark.parametrize("cell", ["A2", "B2"])
def test_an_error_cell_is_a_bad_row_in_a_column_of_any_type(desk, error, cell):
    content = saved([["a", 1], ["b", 2]], formulas({cell: error}))
    assert f"row 2: the row has the error {error} in cell {cell}" in desk.refusal(content, COLUMNS)
    assert desk.rows(content, COLUMNS, bad_rows="1") == [("b", "2.00")]
    assert None in desk.rows(content, COLUMNS, format={"nulls": [error]})[0]


def test_not_available_is_null_and_text_that_looks_like_an_error_is_text(desk):
    content = saved([[], ["#REF!", 2]], formulas({"A2": "#N/A", "B2": 1}))
    assert desk.rows(content, COLUMNS) == [(None, "1.00"), ("#REF!", "2.00")]


@pytest.mark.parametrize("date_1904", [False, True])
def test_dates_are_those_that_openpyxl_reads(desk, date_1904):
    random = Random(0)
    serials = [
        0,
        0.5,
        1,
        59,
        60,
        61,
        61.5,
        45688.999999999,
        2_950_000,
        *(random.uniform(0, 60_000) for _ in range(999)),
    ]

    def finish(sheet, book):
        sheet.write_column("A2", serials, book.add_format({"num_format": "dd/mm/yyyy"}))

    content = saved([], finish, date_1904=date_1904)
    _, *cells = openpyxl.load_workbook(io.BytesIO(content)).active["A"]
    assert desk.rows(content, {"name": "text"}) == [(str(cell.value).removesuffix(" 00:00:00"),) for cell in cells]


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize("text", ["one\r\ntwo", "bell\x07", "_x000D_", "ax005F_b", "box_x1"])
def test_text_is_what_was_typed_whatever_escapes_it_needed(desk, text, inline):
    assert desk.rows(saved([[text, 1]], constant_memory=inline), COLUMNS) == [(text, "1.00")]


@pytest.mark.parametrize(("old", "new"), [(b'<row r="3"', b'<row r="2"'), (b'<c r="A3"', b'<c r="C3"')])
def test_cells_out_of_order_are_not_passed_over(desk, old, new):
    assert "out of order" in desk.refusal(edited(saved([["a", 1], ["b", 2]]), old, new), COLUMNS)


def test_a_workbook_with_no_styles_is_read(desk):
    with zipfile.ZipFile(io.BytesIO(saved([["a", 1]]))) as source, zipfile.ZipFile(bare := io.BytesIO(), "w") as target:
        for name in set(source.namelist()) - {"xl/styles.xml"}:
            target.writestr(name, source.read(name))

    assert desk.rows(bare.getvalue(), COLUMNS) == [("a", "1.00")]
