import numpy as np
import pandas as pd
import pytest
from helpers import (
    coterie,
    read,
    write_settings,
)

from coterie.study.digits import damage_contours


def test_the_damage_follows_its_recipe():
    features, rows = np.full((20_000, 132), 0.5), np.arange(20_000)
    damage_contours(features, rows, 0)
    zones = features.reshape(-1, 6, 22)
    hit = zones[(features != 0.5).any(axis=1)]
    assert len(hit) / len(features) == pytest.approx(0.075, abs=0.006)
    np.testing.assert_allclose(hit[:, :2, 13:21].sum(axis=(1, 2)), 1)
    assert not hit[:, 2:, 13:21].any()
    assert (np.delete(hit, np.s_[13:21], axis=2) == 0.5).all()
    assert (hit[:, :2, 13] == 1).any(axis=1).mean() == pytest.approx(0.4, abs=0.04)


def test_distorted_copies_only_add_training_rows(workspace):
    write_settings(
        workspace / "s.yaml",
        data={"distorted_copies": 2},
        methods=["margin"],
        preliminary={"prototypes": [], "features": []},
        members={"tasks": []},
    )
    coterie("run s.yaml --out more", workspace)
    plain, more = (np.load(workspace / name / "data/splits.npz") for name in ("out", "more"))
    source = more["source_rows"]
    np.testing.assert_array_equal(source[:600], plain["source_rows"])
    np.testing.assert_array_equal(source[more["distorted"]], np.tile(source[more["training"]], 2))
    features = pd.read_parquet(workspace / "more/data/features.parquet")
    assert not features.duplicated().any()
    assert read(workspace / "more/selection.json")["all"]["test_accuracy"] > 0.8
