"""What each column is taken for, and what a schema keeps of it."""

import json

import numpy as np
import pandas as pd
import pytest

from coterie.tables.loading import describe_columns, load_table

ROWS = 300
RNG = np.random.default_rng(0)
X = RNG.normal(size=ROWS).round(4)
Y = RNG.choice(["a", "b"], ROWS)
MOMENTS = pd.Timestamp("2019-03-01") + pd.to_timedelta(RNG.integers(10**6, size=ROWS), "min")
WORDS = np.array(["late", "parcel", "broken", "refund", "thanks", "again", "never", "arrived"])


@pytest.fixture
def load(tmp_path):
    def read(columns, suffix=".csv", **options):
        table, path = pd.DataFrame({"x": X, "y": Y} | columns), tmp_path / f"t{suffix}"
        (table.to_csv if suffix == ".csv" else table.to_parquet)(path, index=False)
        return load_table(path, "y", **options)

    return read


def cycle(*values):
    return np.resize(np.array(values, object), ROWS).tolist()


def seconds(moments):
    return (moments - pd.Timestamp(0)).total_seconds().tolist()


COLUMNS = {
    "area_id": (RNG.integers(60, size=ROWS), "code"),
    "branch": (cycle("01234", "00017", "20095"), "code"),
    "diagnosis": (cycle(*range(100, 125), "250.01", "V57", "E885"), "mixed"),
    "zip": ([f"{98100 + at % 9}-{1000 + at}" for at in range(ROWS)], "mixed"),
    "experience": (cycle("<1", *range(1, 21), ">20"), "mixed"),
    "employed": (cycle("< 1 year", "1 year", "3 years", "10+ years"), "mixed"),
    "mass": ([f"{abs(value)} kg" for value in X], "quantity"),
    "seat": (cycle("12A", "3C", "14F", "7B"), "mixed"),
    "shop": (cycle(*(f"S{at}" for at in range(90))), "category"),
    "county": (cycle(*(f"{a} {b}" for a in WORDS for b in WORDS)), "category"),
    "memo": ([" ".join(RNG.choice(WORDS, 5)) for _ in range(ROWS)], "text"),
    "street": (
        [f"{at} {RNG.choice(WORDS)} {RNG.choice(WORDS)} road" for at in range(ROWS)],
        "text",
    ),
    "tags": ([",".join(RNG.choice(WORDS, 4)) for _ in range(ROWS)], "text"),
    "mileage": ([f"{abs(value)} {'kmpl' if value > -1 else 'km/kg'}" for value in X], "mixed"),
    "issued": (MOMENTS.strftime("%b-%y"), "date"),
    "seen": (MOMENTS.astype(str), "date"),
    "opens": (MOMENTS.strftime("%H:%M"), "date"),
    "email": ([f"{RNG.choice(WORDS)}{at}@example.com" for at in range(ROWS)], None),
    "invoice": ([f"2020-{at:05}" for at in RNG.permutation(ROWS)], None),
    "ticket": ([f"Order {at}" for at in RNG.permutation(ROWS)], None),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_the_kind_is_found(name, load):
    values, kind = COLUMNS[name]
    assert load({name: values}).schema.kinds.get(name) == kind


def test_a_row_reads_alone_as_it_does_in_the_table(load):
    columns = {name: values for name, (values, _) in COLUMNS.items()}
    table, rows = load(columns), pd.DataFrame({"x": X} | columns)
    alone = pd.concat([table.schema.transform(rows[at : at + 1]) for at in range(40)])
    pd.testing.assert_frame_equal(alone.reset_index(drop=True), table.features[:40])


def test_each_column_is_listed_once(load):
    table = load({name: values for name, (values, _) in COLUMNS.items()}, group="shop")
    assert [use.name for use in table.uses] == table.columns
    words = " ".join(describe_columns(table.uses)).replace(",", " ").split()
    assert [words.count(name) for name in COLUMNS] == [1] * len(COLUMNS)
    assert table.notes == []


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_boolean_target_stays_boolean(suffix, load):
    assert load({"y": Y == "a"}, suffix).labels.tolist() == (Y == "a").tolist()


def test_many_merges_make_one_short_note(load):
    names = [f"{a}{b}" for a in WORDS for b in WORDS[:3]]
    note = load({"c": cycle(*names, *names, *map(str.upper, names))}).uses[-1].note
    assert note.endswith("and the spellings of 23 more values")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2 kg", "3kg", "500 g", "?"], [2, 3, 0.5, np.nan]),
        (["2h", "3h", "1h 30min"], [2, 3, 1.5]),
        (["45:12", "1:02:03", "59:00"], [2712, 3723, 3540]),
        (["1,5 km", "2 km"], [1.5, 2]),
        (["950", "1.2k", "$3M"], [950, 1200, 3e6]),
        (["EUR 1,200.50", "EUR 7"], [1200.5, 7]),
        (["1", "inf", "-3.5e38", "2"], [1, np.nan, np.nan, 2]),
    ],
)
def test_amounts_become_numbers(cells, expected, load):
    np.testing.assert_allclose(load({"c": cycle(*cells)}).features["c"][: len(cells)], expected)


def test_an_unknown_unit_is_named(load):
    schema = load({"c": cycle("2 kg", "3 kg")}).schema
    with pytest.raises(ValueError, match="known unit, but has '2 stone'"):
        schema.transform(pd.DataFrame({"x": [0], "c": ["2 stone"]}))


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_durations_are_seconds(suffix, load):
    durations = MOMENTS - MOMENTS[0]
    table = load({"c": durations}, suffix)
    assert table.features["c"].tolist() == durations.total_seconds().tolist()


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%y %H:%M",
        "%Y/%m/%d %H:%M",
        "%A, %B %d, %Y %H:%M",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%Y%m%d%H%M",
    ],
)
def test_dates_are_read_in_a_table_and_alone(layout, load):
    table = load({"c": MOMENTS.strftime(layout)})
    assert table.features["c"].tolist() == seconds(MOMENTS)
    rows = pd.DataFrame({"x": 0, "c": MOMENTS[:20].strftime(layout)})
    assert table.schema.transform(rows)["c"].tolist() == seconds(MOMENTS[:20])


def test_unix_times_are_dates_under_such_a_name(load):
    table = load({"created_at": np.multiply(seconds(MOMENTS), 1000).astype(int)})
    np.testing.assert_allclose(table.features["created_at"], seconds(MOMENTS))


def test_a_guess_at_the_order_of_day_and_month_is_listed(load):
    table = load({"c": cycle("01/02/2024", "01/03/2024")})
    assert table.features["c"][:2].tolist() == seconds(pd.to_datetime(["2024-02-01", "2024-03-01"]))
    assert table.uses[-1].note == "took the day to come first"


def test_a_cell_that_is_no_date_is_a_listed_gap(load):
    table = load({"c": ["pending", *MOMENTS[1:].astype(str)]})
    assert np.flatnonzero(table.features["c"].isna()).tolist() == [0]
    assert "'pending'" in table.uses[-1].note


def test_dates_stay_where_each_class_is_sorted_by_them(load):
    dates = [*MOMENTS[:290].sort_values(), *MOMENTS[290:].sort_values()]
    assert "c" in load({"c": dates, "y": ["a"] * 290 + ["b"] * 10}).features


def test_the_hint_names_the_patient_and_no_other_column(load):
    columns = {
        "admission_type_id": RNG.integers(8, size=ROWS),
        "discharge_id": RNG.integers(40, size=ROWS),
        "payer": [f"P{at}" for at in RNG.integers(50, size=ROWS)],
        "patient_nbr": RNG.permutation(np.arange(ROWS) // 10) * 977,
    }
    assert [hint.split()[-1] for hint in load(columns).hints] == ["patient_nbr"]


def test_the_hint_finds_a_group_by_what_its_rows_share(load):
    person = RNG.permutation(np.arange(ROWS) // 5)
    traits = {name: RNG.integers(4, size=60)[person] for name in ("sex", "town", "blood")}
    assert [hint.split()[-1] for hint in load({"mrn": person * 31} | traits).hints] == ["mrn"]


@pytest.mark.parametrize("as_given", [False, True])
def test_the_schema_holds_no_value_of_a_single_row(as_given, load):
    emails = [f"user{at}@example.com" for at in range(100)] + ["info@example.com"] * 200
    salaries = RNG.normal(50_000, 9_000, ROWS).round(2)
    schema = load({"email": emails, "salary": salaries}, as_given=as_given).schema
    assert "user" not in json.dumps(schema.as_dict())
    assert schema.example()["salary"][0] not in salaries


def test_the_example_is_no_row_of_a_table_of_categories(load):
    table = load({name: RNG.choice(["u", "v"], ROWS) for name in "xabcdefghijkl"})
    assert table.schema.example().merge(table.features).empty


def test_an_empty_column_at_predict_gets_a_note(load, tmp_path):
    (tmp_path / "new.csv").write_text("x,c\n1,\n2,NA\n")
    with pytest.warns(UserWarning, match="every row lacks 'c'"):
        load({"c": X**2}).schema.read(tmp_path / "new.csv")


@pytest.mark.parametrize("first", ["1,5", "1"])
def test_thousands_points_at_predict_are_not_taken_for_decimals(first, load, tmp_path):
    (tmp_path / "new.csv").write_text(f"x;balance\n{first};573\n2;2.808\n")
    with pytest.raises(ValueError, match=r"'2\.808' may be small or large"):
        load({"balance": RNG.integers(40, size=ROWS) * 99}).schema.read(tmp_path / "new.csv")


def test_new_values_of_a_long_list_are_no_error(load, tmp_path):
    (tmp_path / "new.csv").write_text("x,shop\n" + "".join(f"1,N{at}\n" for at in range(30)))
    assert len(load({"shop": COLUMNS["shop"][0]}).schema.read(tmp_path / "new.csv")) == 30
