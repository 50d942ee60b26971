import numpy as np
import pandas as pd
import pytest
from helpers import SHARED, customers, needs_shared

from coterie.tables.loading import load_table

TABLE = customers()
CSV = TABLE.to_csv(index=False)


def formatted(pattern, marks=",."):
    spend = [
        pattern.format(value).translate(str.maketrans(",.", marks)) for value in TABLE["spend"]
    ]
    return TABLE.assign(spend=spend)


SPELLINGS = {
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=",").encode(
        "cp1252"
    ),
    "tabs in UTF-16": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "byte order mark and CRLF": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "spaces": TABLE.to_csv(index=False, sep=" ", na_rep="?").encode(),
    "spaces after commas": CSV.replace(",", ", ").encode(),
    "title": f"Customers, by plan\n\n{CSV}\nSource: billing\n".encode(),
    "padded title": f"Customers,,,,\n,,,,\n{CSV},,,,\n".encode(),
    "excel's hint": f"sep=;\n{CSV.replace(',', ';')}".encode(),
    "trailing separators": CSV.replace("\n", ",\n").encode(),
    "pandas index": TABLE.to_csv().encode(),
    "R's row names": TABLE.to_csv(index_label=False, na_rep="NA").encode(),
    "thousands": formatted("{:,.2f}").to_csv(index=False).encode(),
    "euros": formatted("{:,.2f} €", ".,").to_csv(index=False, sep=";", decimal=",").encode(),
    "dashes for missing": TABLE.to_csv(index=False, na_rep="-").encode(),
    "mixed case": CSV.replace("stays", "Stays", 3).replace("basic", "BASIC ", 2).encode(),
    "repeated header": (TABLE[:70].to_csv(index=False) + TABLE[70:].to_csv(index=False)).encode(),
}


def assert_is_the_table(table):
    assert table.labels.tolist() == TABLE["outcome"].tolist()
    expected = TABLE[["spend", "visits", "plan"]]
    pd.testing.assert_frame_equal(table.features.set_axis(expected.columns, axis=1), expected)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_everyday_csv(spelling, tmp_path):
    (tmp_path / "t.CSV").write_bytes(SPELLINGS[spelling])
    assert_is_the_table(load_table(tmp_path / "t.CSV", "OUTCOME"))


def test_other_formats(tmp_path):
    TABLE.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"a": ["notes", "more"], "b": [1, 2]}).to_excel(book, sheet_name="notes")
        TABLE.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    TABLE.to_csv(tmp_path / "t.data", index=False, header=False)
    attributes = "".join(
        f"@attribute {name} {'string' if name in ('plan', 'outcome') else 'real'}\n"
        for name in TABLE
    )
    rows = TABLE.to_csv(index=False, header=False, na_rep="?").replace("café plus", "'café plus'")
    (tmp_path / "t.arff").write_text(f"% about\n@relation t\n{attributes}@data\n{rows}", "utf-8")
    for name, target in {
        "t.parquet": "outcome",
        "t.xlsx": "outcome",
        "t.data": "last",
        "t.arff": "-1",
    }.items():
        assert_is_the_table(load_table(tmp_path / name, target))


@needs_shared
@pytest.mark.parametrize(
    ("name", "target", "shape", "classes"),
    [
        ("breast.w.arff", "last", (699, 9), 2),
        ("credit.a.arff", "last", (690, 15), 2),
        ("dermatology.arff", "last", (366, 34), 6),
        ("ecoli.arff", "last", (336, 7), 8),
        ("glass.arff", "last", (214, 9), 6),
        ("heart.c.arff", "last", (303, 13), 2),
        ("hepatitis.arff", "last", (155, 19), 2),
        ("ionosphere.arff", "last", (351, 33), 2),  # one column is constant
        ("sonar.arff", "last", (208, 60), 2),
        ("vehicle.arff", "last", (846, 18), 4),
        ("vote.arff", "last", (435, 16), 2),
        ("crx.data", "last", (690, 15), 2),
        ("letter-recognition.data", "first", (20000, 16), 26),
        ("wdbc.data", "1", (569, 30), 2),
    ],
)
def test_uci_tables(name, target, shape, classes):
    table = load_table(SHARED / "tables" / name, target)
    assert (table.features.shape, len(set(table.labels))) == (shape, classes)


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        (CSV, "result", "no column 'result'.*outcome"),
        (CSV, "spend", "continuous"),
        (CSV, "customer_id", "like an id"),
        (TABLE.assign(outcome="stays").to_csv(), "outcome", "single class"),
        (CSV + "1,2,3,pro,stays,extra\n", "outcome", "6 cells, not 5"),
        (CSV.replace("visits", "plan", 1), "outcome", "several columns named 'plan'"),
        ("x;y\n1,234;a\n987;b\n", "y", "decimals or thousands"),
        ("", "y", "no rows"),
        ("x,y\n", "y", "no rows"),
        ("\0\1\2\0\377" * 9, "y", "not text"),
    ],
    ids=range(10),
)
def test_the_cause_is_named(text, target, message, tmp_path):
    (tmp_path / "t.csv").write_text(text, "utf-8")
    with pytest.raises(ValueError, match=message):
        load_table(tmp_path / "t.csv", target)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;y\n2.808;a\n950;b\n", [2808, 950]),
        ("x;y\n2.808;a\n9.5;b\n", [2.808, 9.5]),
        ("x,y\n2.808,a\n950,b\n", [2.808, 950]),
        ("Sales, 2024\nMay, June\nx;y\n" + "1,5;a\n2,5;b\n" * 4, [1.5, 2.5] * 4),
        ("x,tags,y\n" + "1,p;q,a\n2,q;r,b\n" * 4, [1, 2] * 4),
        ("x,tags,y\n" + "1,p|q,a\n2,q|r,b\n" * 4, [1, 2] * 4),
    ],
    ids=range(6),
)
def test_a_mark_is_read_by_what_stands_around_it(text, expected, tmp_path):
    (tmp_path / "t.csv").write_text(text, "utf-8")
    assert load_table(tmp_path / "t.csv", "y").features["x"].tolist() == expected


def test_short_codes_keep_their_case_and_zeros(tmp_path):
    (tmp_path / "t.csv").write_text("x,letter,code\n" + "1,a,007\n2,A,7\n" * 5)
    assert set(load_table(tmp_path / "t.csv", "letter").labels) == {"a", "A"}
    assert set(load_table(tmp_path / "t.csv", "code").labels) == {"007", "7"}


@pytest.mark.parametrize(
    "text",
    [
        "PLAN;note;Visits;spend\nPRO;x;;1.200,5\n",
        "7,1200.5,?,pro\n",
        "7,1200.5,?,pro,stays\n",
    ],
)
def test_new_rows_are_read_as_the_training_rows_were(text, tmp_path):
    (tmp_path / "t.csv").write_text(CSV, "utf-8")
    schema = load_table(tmp_path / "t.csv", "outcome").schema
    (tmp_path / "new.csv").write_text(text)
    expected = pd.DataFrame({"spend": [1200.5], "visits": [np.nan], "plan": ["pro"]})
    pd.testing.assert_frame_equal(schema.transform(schema.read(tmp_path / "new.csv")), expected)
    with pytest.raises(ValueError, match="lacks these columns: visits"):
        schema.transform(expected.drop(columns="visits"))
