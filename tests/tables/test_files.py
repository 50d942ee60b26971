"""Files are read into the cells that they hold, or refused with the cause."""

import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.tables.files import read_cells

DATA = pd.DataFrame({"age": [31, 45, 28, 52], "plan": list("abab"), "churn": [0, 1, 0, 1]})
DESCRIPTIONS = pd.DataFrame({"column": ["churn", "age", "plan"], "meaning": ["left", "a", "b"]})


@pytest.fixture
def read(tmp_path):
    def read_text(text, known=("y",), **options):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return read_cells(tmp_path / "t.csv", known, **options)

    return read_text


@pytest.fixture
def workbook(tmp_path):
    def write(header=True, **sheets):
        with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
            for name, table in sheets.items():
                table.to_excel(book, sheet_name=name, index=False, header=header or table is DATA)
        return tmp_path / "t.xlsx"

    return write


def lines_with(notes, n_rows=200):
    return ["x,y,note"] + [
        f"{row},{row % 2},{notes.get(row, 'ok')}" for row in range(1, n_rows + 1)
    ]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("row", [1, 100, 200])
def test_an_unclosed_quote_is_refused_with_its_line(row, line_end, read):
    with pytest.raises(ValueError, match=f"line {row + 1} has a quote that is never closed"):
        read(line_end.join(lines_with({row: '"see below'})))


@pytest.mark.parametrize("later", ['"a, b"', '"see above', '5" nail'])
def test_a_later_quote_does_not_close_an_unclosed_one(later, read):
    with pytest.raises(ValueError, match="line 101 has a quote"):
        read("\n".join(lines_with({100: '"see below', 150: later})))


def test_an_unclosed_quote_in_the_first_column_counts_the_blank_lines_above(read):
    with pytest.raises(ValueError, match="line 5 has a quote"):
        read('\n\nnote,y\na,1\n"b,0\nc,1\nd,0\n')


def test_an_unclosed_quote_in_a_file_of_several_blocks(read, monkeypatch):
    monkeypatch.setattr("coterie.tables.delimited._BLOCK_SIZE", 1000)
    with pytest.raises(ValueError, match="line 301 has a quote"):
        read("\n".join(lines_with({300: '"see below'}, n_rows=1000)))


@pytest.mark.parametrize(
    "cell",
    [
        '"red, "',
        '"say, ""no"""',
        '"big" deal',
        '5" nail',
        "one\u2028two",
        "one\x0ctwo\x85three\x1c",
        "long " * 40_000,
        '"' + "long, " * 40_000 + '"',
        '"' + "a line\n" * 100 + '"',
    ],
    ids=lambda cell: ascii(cell[:12]),
)
@pytest.mark.parametrize("row", [1, 150])
def test_a_cell_is_read_as_pandas_reads_it(cell, row, read, tmp_path):
    table = read("\n".join(lines_with({row: cell})))
    pd.testing.assert_frame_equal(table, pd.read_csv(tmp_path / "t.csv", dtype="str"))


@given(
    notes=st.lists(st.text('ab ,;"\n\u2028\x0c', min_size=1), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_pandas_writes_is_read_back(notes, separator, quoting, tmp_path_factory):
    table = pd.DataFrame({"x": "1", "note": notes, "y": "0"})
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    table.to_csv(path, index=False, sep=separator, quoting=quoting)
    pd.testing.assert_frame_equal(read_cells(path, ["y"]), table)


def test_a_space_before_a_quote_is_padding(read):
    assert read('y, note\n1, "a, b"\n0, "red, "\n')["note"].tolist() == ["a, b", "red, "]


def test_a_form_feed_does_not_end_a_row_of_arff(tmp_path):
    (tmp_path / "t.arff").write_text("@attribute a string\n@attribute y {u}\n@data\n'a\x0cb',u\n")
    assert read_cells(tmp_path / "t.arff")["a"].tolist() == ["a\x0cb"]


@pytest.mark.parametrize("known", [["Churn"], ["age", "plan"], ["last"]])
@pytest.mark.parametrize("header", [True, False])
def test_the_data_is_found_beside_a_sheet_of_descriptions(known, header, workbook):
    table = read_cells(workbook(header, about=DESCRIPTIONS, data=DATA), known)
    assert table.to_dict("list") == DATA.to_dict("list")
    assert table.attrs["notes"] == ["read the sheet 'data', and left out 'about'"]


def test_the_sheet_with_the_target_is_read(workbook):
    path = workbook(new=DATA.drop(columns="churn"), old=DATA)
    assert list(read_cells(path, ["churn"])) == list(DATA)


def test_two_sheets_with_the_target_need_a_choice(workbook):
    with pytest.raises(ValueError, match=r"several sheets \(north, south\).*--sheet"):
        read_cells(workbook(north=DATA, south=DATA[:3]), ["churn"])


def test_a_sheet_is_named_in_any_case(workbook):
    assert len(read_cells(workbook(north=DATA, south=DATA[:3]), ["churn"], sheet="SOUTH")) == 3


def test_an_unknown_sheet_is_refused_with_the_known_ones(workbook):
    with pytest.raises(ValueError, match="no sheet 'east'; its sheets are north, south"):
        read_cells(workbook(north=DATA, south=DATA), sheet="east")


@pytest.mark.parametrize("units", ["kg,cm,", "kg,,", "[kg],-,-", "%,n/a,text", "(kg),1/min,type"])
def test_a_row_of_units_is_no_row_to_predict_for(units, read):
    text = f"mass,length,plan\n{units}\n" + "1,2,a\n3,4,b\n" * 3
    table = read(text, ["mass", "length", "plan"], every_row=True)
    assert table["mass"].tolist() == ["1", "3"] * 3
    assert "row of units" in table.attrs["notes"][0]


@pytest.mark.parametrize("first", ["V57,V45,a", ">20,,b", ",,c", "NA,NA,NA"])
def test_a_first_row_without_numbers_is_still_a_row(first, read):
    text = f"mass,length,plan\n{first}\n" + "1,2,a\n3,4,b\n" * 3
    assert len(read(text, ["mass", "length", "plan"], every_row=True)) == 7


def test_a_spreadsheets_export_loses_its_title_units_and_totals(read):
    text = "Sales in 2024\nshop,mass,length,sold\n,kg,cm,\na,1,3,yes\nb,2,4,no\nTotal,3,7,\n"
    assert read(text, ["sold"]).to_numpy().tolist() == [
        ["a", "1", "3", "yes"],
        ["b", "2", "4", "no"],
    ]
