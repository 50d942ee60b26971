"""Reading files of models' predictions as people save them, and making a submission.

`read_predictions` goes through these modules in order:

1. `sources` lists the files, and reads each into a table with a row per object.
2. `joining` joins the files of a model's folds, and matches the rows of one table to another's.
3. `layouts` finds the columns that hold each model's answers, with the help of `names`.
4. `checking` holds the answers against the true classes, to learn which column is which class.

`pairing` then finds the same models' predictions for the test rows, and `submissions` lays out the
ensemble's answers as a sample asks.
"""

from coterie.tables.predictions.models import read_costs
from coterie.tables.predictions.pairing import read_test_predictions
from coterie.tables.predictions.reading import PredictionFiles, read_predictions
from coterie.tables.predictions.submissions import Predicted, submission

__all__ = [
    "Predicted",
    "PredictionFiles",
    "read_costs",
    "read_predictions",
    "read_test_predictions",
    "submission",
]
