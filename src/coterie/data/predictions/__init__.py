"""Files of models' predictions, as people save them, and the submission made from them."""

from coterie.data.predictions.costs import read_costs
from coterie.data.predictions.pairing import read_test_predictions
from coterie.data.predictions.reading import Predictions, read_predictions
from coterie.data.predictions.submissions import submission

__all__ = ["Predictions", "read_costs", "read_predictions", "read_test_predictions", "submission"]
