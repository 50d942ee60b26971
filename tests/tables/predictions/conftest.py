import pytest
from prediction_files import IDS, NOISE, Y, write


@pytest.fixture
def truth(tmp_path):
    """A training table with an id, a feature and the two classes."""
    return write(tmp_path / "train.csv", {"id": IDS, "age": NOISE, "y": Y})
