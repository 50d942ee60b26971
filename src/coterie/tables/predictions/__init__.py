"""Files of models' predictions, as people save them, and the submission made from them."""

from coterie.tables.predictions.pairing import read_test_predictions
from coterie.tables.predictions.reading import PredictionFiles, read_costs, read_predictions
from coterie.tables.predictions.submissions import submission

__all__ = [
    "PredictionFiles",
    "read_costs",
    "read_predictions",
    "read_test_predictions",
    "submission",
]
