import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from coterie.study.tables import split_table
from coterie.tables.loading import Table


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_no_set_shares_a_group_or_looks_into_the_future(seed, grouped, timed):
    rng = np.random.default_rng(seed)
    groups, times = rng.integers(80, size=600), rng.integers(30, size=600)
    features, labels = pd.DataFrame(rng.random((600, 2))), rng.integers(2, size=600)
    roles = groups if grouped else None, times if timed else None
    parts = split_table(Table(features, labels, [], "", [], [], None, *roles), [360, 120, 120], rng)
    used = np.concatenate(parts)
    assert len(set(used)) == len(used) == 600 or (grouped and timed)
    if grouped:
        assert sum(len(set(groups[part])) for part in parts) == len(set(groups[used]))
    if timed:
        assert all(times[parts[at]].max() < times[parts[at + 1]].min() for at in (0, 1))
