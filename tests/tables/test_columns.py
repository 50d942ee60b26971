"""Tables that are easy to read wrongly."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import customers

from coterie.tables.loading import load_table
from coterie.tables.schema import TableSchema

ROWS = 300
RNG = np.random.default_rng(0)
X = RNG.normal(size=ROWS).round(4)
SORTED = np.repeat(["a", "b", "c"], ROWS // 3)
MIXED = RNG.permutation(SORTED)


@pytest.fixture
def load(tmp_path):
    def read(content, name="t.csv", target="y", **options):
        path = tmp_path / name
        if isinstance(content, dict):
            save(pd.DataFrame({"x": X, "y": MIXED} | content), path)
        else:
            path.write_text(content, "utf-8")
        return load_table(path, target, **options)

    return read


@pytest.fixture
def predict(tmp_path):
    def read(table, text):
        (tmp_path / "new.csv").write_text(text, "utf-8")
        return table.schema.transform(table.schema.read(tmp_path / "new.csv"))

    return read


def save(table, path):
    if path.suffix != ".arff":
        writer = {".csv": table.to_csv, ".xlsx": table.to_excel, ".parquet": table.to_parquet}
        return writer[path.suffix](path, index=False)
    kinds = {
        name: "numeric" if own.dtype.kind in "if" else str(set(map(str, own.dropna())))
        for name, own in table.items()
    }
    head = "".join(f"@attribute '{name}' {kind}\n" for name, kind in kinds.items())
    rows = table.to_csv(index=False, header=False, na_rep="?")
    return path.write_text(f"@relation t\n{head}@data\n{rows}", "utf-8")


def cycle(*values):
    return np.resize(np.array(values, object), ROWS).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_every_format_gives_one_table_and_a_row_reads_the_same_anywhere(seed, tmp_path):
    rng = np.random.default_rng(seed)
    table = customers(60, seed).assign(
        eighths=rng.integers(8, 80, 60) / 8,
        member=rng.random(60) < 0.5,
        band=rng.choice(["≥65", "€5", "\u22121 up", "a, b", None], 60),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(99, size=60), "D"),
    )
    for suffix in (".csv", ".xlsx", ".parquet", ".arff"):
        save(table, path := tmp_path / f"t{suffix}")
        read = load_table(path, "outcome")
        expected = table.drop(columns=["customer_id", "outcome"]).astype({"member": float})
        expected["day"] = (table["day"] - pd.Timestamp(0)).dt.total_seconds()
        pd.testing.assert_frame_equal(read.features, expected)
        assert read.labels.tolist() == table["outcome"].tolist()
        schema = TableSchema.from_dict(json.loads(json.dumps(read.schema.as_dict())))
        assert schema.kinds == load_table(tmp_path / "t.csv", "outcome").schema.kinds
        for rows in (
            schema.read(path),
            table.iloc[:, ::-1],
            pl.from_pandas(table),
            table.to_numpy(),
        ):
            pd.testing.assert_frame_equal(schema.transform(rows), expected)
            alone = pd.concat([schema.transform(rows[at : at + 1]) for at in range(9)])
            pd.testing.assert_frame_equal(alone.reset_index(drop=True), expected[:9])
        assert schema.transform(schema.example()).dtypes.equals(expected.dtypes)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.arff", "t.csv"])
def test_numbers_stay_beside_a_decimal_comma(name, load):
    table = load({"x": cycle(1.125, 2.375, 3), "answers": cycle("1,5", "2,5")}, name)
    assert table.features["x"][:3].tolist() == [1.125, 2.375, 3]


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.arff"])
def test_declared_codes_are_categories(name, load):
    table = load({"code": cycle("1", "2", "03")}, name)
    assert table.features["code"][:3].tolist() == ["1", "2", "03"]
    rows = pd.DataFrame({"x": 0, "code": [2, None, 3]})
    assert table.schema.transform(rows)["code"].fillna("").tolist() == ["2", "", "03"]


def test_the_model_keeps_the_notation(load, predict):
    table = load("n;z;y\n" + "2.500;1,5;a\n980;2,25;b\n" * 9)
    assert table.features["n"][0] == predict(table, "n;z\n2.500;1\n")["n"][0] == 2500
    assert table.uses[0].note == "read '2.500' as 2500"
    with pytest.raises(ValueError, match="small or large"):
        predict(table, "n,z\n2.500,1\n2.25,1\n")


def test_a_line_of_output_for_every_row(load, predict):
    table = load("400,450,500,y\n" + "1,2,3,a\n4,5,6,b\n" * 9)
    rows = predict(table, "500,450,400\nNA,NA,NA\n1,2,3\n,,\n\n4,5,6\n")
    assert rows["400"].fillna(0).tolist() == [0, 3, 0, 6]
    assert len(predict(table, "NA,NA,NA\n,,1\n1,2,3\n")) == 3
    for text in ("400,450,500\n1,2,3\n7\n4,5,6\n", "1,2,3\n4,5,6\n7\n", "7\n1,2,3\n4,5,6\n"):
        with pytest.raises(ValueError, match=r"cells.*'7'"):
            predict(table, text)
    assert len(predict(load({}), 'x\n1\n\n""\n2\n')) == 4


def test_a_lone_column_is_not_split(load, predict):
    table = load("city,y\n" + "New York,a\nSan Jose,b\n" * 5)
    assert predict(table, "city\n" + "New York\n" * 3)["city"].tolist() == ["New York"] * 3


def test_ids_survive_as_written(load, tmp_path):
    (tmp_path / "new.csv").write_text("id,x\n007,1\n0001_01,2\nNA,3\n")
    assert load({}).schema.read(tmp_path / "new.csv")["id"].tolist() == ["007", "0001_01", "NA"]


def test_other_codes_at_predict(load, predict):
    table = load({"flag": cycle(True, False), "sex": cycle("male", "female")})
    assert predict(table, "x,flag,sex\n0,1,MALE\n0,FALSE,other\n").to_numpy().tolist() == [
        [0, 1, "male"],
        [0, 0, "other"],
    ]
    assert len(predict(table, "x,flag,sex\n0,1,m\n")) == 1
    with pytest.raises(ValueError, match="'sex' has only values that the model never saw"):
        predict(table, "x,flag,sex\n" + "0,1,m\n0,1,f\n" * 20)


DAYS = pd.date_range("2020-01-01", periods=ROWS)
GIVE_AWAYS = {
    "gap": np.r_[:100, 150:350],
    "blocks": np.r_[1000:1100, 5000:5100, 90000:90100],
    "leaps": np.cumsum(RNG.integers(30, 90, ROWS)) + 10**6 * (np.arange(ROWS) // 100),
    "jostled": np.arange(ROWS) * 70 + RNG.integers(200, size=ROWS),
    "stamp": DAYS.strftime("%d%m%Y"),
    "falling": np.arange(ROWS)[::-1] * 70,
    "sparse": np.cumsum(RNG.integers(1, 900, ROWS)),
    "twice": np.arange(ROWS) // 2,
    "again": np.r_[:100, :200],
    "elapsed": np.arange(ROWS) / 4,
    "userid": np.sort(RNG.choice(10**9, ROWS)),
    "ref": [f"R{at}" for at in range(ROWS)],
    "day": DAYS.strftime("%Y%m%d"),
    "month": DAYS.strftime("%Y%m"),
    "when": DAYS.strftime("%d %b %Y"),
    "created_at": 1.6e9 + np.sort(RNG.integers(50, size=ROWS)) * 86400,
}


@pytest.mark.parametrize("name", GIVE_AWAYS)
def test_what_gives_the_row_order_away_is_left_out_unless_kept(name, load):
    columns = {name: GIVE_AWAYS[name], "y": SORTED}
    table = load(columns)
    assert list(table.features) == ["x"]
    assert (name, "left out") in [use[:2] for use in table.uses]
    assert name in load(columns, keep=[name]).features
    assert name in load(columns, as_given=True).features


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("order", ["none", "measurement", "class"])
def test_measurements_stay(order, seed, load):
    rng = np.random.default_rng(seed)
    for values in (
        rng.normal(size=ROWS),
        rng.integers(18, 80, ROWS),
        rng.normal(3400, 500, ROWS).round(),
        rng.lognormal(11, 0.6, ROWS).round(),
    ):
        values = values if order == "none" else np.sort(values)
        table = load({"amount_paid": values, "y": SORTED if order == "class" else MIXED})
        assert list(table.features) == ["x", "amount_paid"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["AA", "Aa", "aa", "other"], ["AA", "Aa", "aa", "other"]),
        (["hid", "hId", "hod"], ["hid", "hId", "hod"]),
        (["Yes", "Yes", "yes", "No", "No", "no"], ["Yes"] * 3 + ["No"] * 3),
        (["EU", "NA", "AS"], ["EU", "NA", "AS"]),
        (["1.5", "2.0", "2.5"], ["1.5", "2", "2.5"]),
    ],
)
def test_classes_merge_only_as_words_do(values, expected, load):
    table = load({"y": cycle(*values)})
    assert table.labels[: len(values)].tolist() == expected
    assert " ".join(table.notes).count(" into ") == len(set(values)) - len(set(expected))


def test_merges_and_dropped_rows_are_listed(load):
    columns = {"c": cycle("red", "red", "RED", "blue"), "y": cycle("good", "bad", "NA")}
    assert load(columns).notes == ["left out 100 rows with no 'y' (written 'NA')"]
    assert load(columns).uses[-1] == ("c", "category", "merged 'RED' into 'red'")
    assert load(columns, as_given=True).features["c"].nunique() == 3


def test_many_small_classes(load):
    sizes = [57, 48, 22, 22, 20, 9, 8, 6, 4, 4, 4, 3] + [2] * 7 + [1] * 5
    rows = "".join(
        f"{at % 7},class {label}\n" for at, label in enumerate(np.repeat(range(24), sizes))
    )
    assert len(set(load(f"x,y\n{rows}").labels)) == 24


def test_a_column_is_dropped_whatever_its_case(load):
    assert list(load({"code": cycle(1, 2)}, drop=["CODE"]).features) == ["x"]


def test_single_quotes(load):
    table = load("'x','c','y'\n" + "1,'a, b','no way'\n2,c,yes\n3,'c','yes'\n" * 5)
    assert set(table.labels) == {"no way", "yes"}
    assert set(table.features["c"]) == {"a, b", "c"}


def test_arff_syntax(load):
    table = load(
        "@RELATION t\n@ATTRIBUTE\t'driver\\'s age'\tinteger [1,99]\n"
        '@attribute "c" {Red, red, "5% off"} % remark\n@attribute y {\'it\\\'s\', no}\n@data\n'
        "1, Red, 'it\\'s' % first\n% between\n2\tred\t\"it's\"\n?,\"5% off\",no%last\n",
        "t.arff",
    )
    assert table.labels.tolist() == ["it's", "it's", "no"]
    assert table.features.fillna(0).to_dict("list") == {
        "driver's age": [1, 2, 0],
        "c": ["Red", "red", "5% off"],
    }


def test_a_named_index_is_a_column(tmp_path):
    pd.DataFrame({"x": X, "y": MIXED}).set_index("y").to_parquet(tmp_path / "t.parquet")
    assert load_table(tmp_path / "t.parquet", "y").labels.tolist() == MIXED.tolist()


def test_groups_times_and_weights(load):
    columns = {"patient_id": np.arange(ROWS) % 60, "seen": DAYS.strftime("%d/%m/%Y"), "w": X**2}
    hints = load(columns).hints
    assert ["--group patient_id" in hints[0], "--time seen" in hints[1]] == [True, True]
    table = load(columns, group="patient_id", time="seen", weight="w")
    assert (list(table.features), table.hints) == (["x", "seen"], [])
    assert (table.groups == columns["patient_id"]).all()
    assert (np.diff(table.times) == 86400).all()
    np.testing.assert_allclose(table.weights, X**2)
    assert (table.features["seen"] == table.times).all()
    assert "seen" not in load(columns, time="seen", drop=["seen"]).features
    with pytest.raises(ValueError, match="day or the month first"):
        load({"seen": cycle("01/02/2024", "03/02/2024")}, time="seen")
    with pytest.raises(ValueError, match="0 or more"):
        load({"w": X}, weight="w")


@pytest.mark.parametrize("name", ["covid", "rapid", "mid", "invalid"])
def test_a_word_that_ends_in_id_is_no_id(name, load):
    assert name in load({name: (X * 30).round()}).features


def test_parquet_keeps_decimals_and_padded_codes(load):
    codes = [f"{at % 40 * 37:05}" for at in range(ROWS)]
    table = load({"price": cycle(Decimal("1.125"), Decimal("2.500")), "zip": codes}, "t.parquet")
    assert table.features["price"][:2].tolist() == [1.125, 2.5]
    assert table.features["zip"].tolist() == codes


def test_na_among_codes_and_a_word(load):
    values = ["NA", "EU", "AS", "Other"]
    assert load({"region": cycle(*values)}).features["region"][:4].tolist() == values


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("'90s,u\nrock 'n' roll,v\nkids',u\n", ["'90s", "rock 'n' roll", "kids'"]),
        ("'a, b',u\n'5\" nail',v\n", ["a, b", '5" nail']),
        ("a,u\nb,v\n" * 50 + "'a, b',u\n", ["a", "b"] * 50 + ["a, b"]),
    ],
    ids=["apostrophes", "inches", "late"],
)
def test_single_quotes_are_told_from_apostrophes(rows, expected, load):
    assert load(f"c,y\n{rows}").features["c"].tolist() == expected


def test_units_and_totals_are_no_rows(load, predict):
    text = "shop,mass,length,y\n,kg,cm,class\n" + "a,1,3,u\nb,2,4,v\n" * 10 + "Total,30,70,20\n"
    table = load(text)
    assert table.labels.tolist() == ["u", "v"] * 10
    assert ["units" in table.notes[0], "totals" in table.notes[1]] == [True, True]
    with pytest.warns(UserWarning, match="left out"):
        pd.testing.assert_frame_equal(predict(table, text), table.features)
    assert len(predict(table, "shop,mass,length\na,1,3\nb,2,4\nTotal,2,4\n")) == 3


def test_names_that_are_numbers(load, predict):
    table = load("400,450,500,kind\n" + "1,2,3,a\n4,5,6,b\n" * 9, target="last")
    assert (table.target, len(table.labels)) == ("kind", 18)
    assert predict(table, "400.0,450.0,500.0\n1,2,3\n").to_numpy().tolist() == [[1, 2, 3]]
    with pytest.raises(ValueError, match="lacks these columns: 500"):
        predict(table, "400,450,501\n1,2,3\n")
    assert len(predict(load("400,y\n" + "1,a\n4,b\n" * 9), "400\n1\n2\n")) == 2


def test_words_recoded_as_1_and_0_are_refused_in_a_short_file(load, predict):
    with pytest.raises(ValueError, match="never saw"):
        predict(load({"smokes": cycle("yes", "no")}), "x,smokes\n0,1\n0,0\n")


def test_a_first_row_of_a_rare_class_is_no_header(load):
    assert len(load("1,2,3,w\n" + "3,2,7,v\n1,5,2,u\n" * 9, target="last").labels) == 19
