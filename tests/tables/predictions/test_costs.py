"""Costs are read from a table or a mapping."""

import pytest

from coterie.tables.predictions import read_costs


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", "model,ms\nlr,1.5\nno,20\n"),
        ("c.csv", "lr;1,5\nno;20\n"),
        ("c.json", '{\n\t"lr": 1.5,\n\t"no": 20.0\n}'),
        ("c.yaml", "lr: 1.5\nno: 2e1\n"),
    ],
)
def test_each_format(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    assert read_costs(tmp_path / name, ["oof_lr", "no"]) == {"oof_lr": 1.5, "no": 20}


@pytest.mark.parametrize(
    ("text", "message"),
    [("lr: 1", "no cost for 'rf'"), ("rf: -1", "0 or more"), ("oof_rf: 1\nRF: 2", "several costs")],
)
def test_the_cause_is_named(text, message, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_costs(tmp_path / "c.yaml", ["rf"])
