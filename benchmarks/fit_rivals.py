"""The rivals of `coterie fit`, as their users would write them, and the timing of predictions.

    python fit_rivals.py CONTENDER STEP

`benchmarks.fit` runs this in a folder that holds train.csv and test.csv. The steps are `fit`,
`predict`, `time-row` and `time-batch`; coterie needs only the last two, as it has commands for the
others. AutoGluon lives in an environment of its own, so each contender imports its library late.
"""

import pickle
import statistics
import sys
import time
from pathlib import Path

import pandas as pd

TIMED_SECONDS = 2
MIN_TIMED_CALLS = 5


class Coterie:
    """The model that `coterie fit` saved. It is given one row as a dict."""

    def load(self):
        import coterie

        return coterie.load_model("out/model.skops")

    def prepare(self, table):
        return table

    def single_rows(self, table):
        return table.to_dict("records")


class Rival:
    """A library that is given one row as a DataFrame."""

    def prepare(self, table):
        return table

    def single_rows(self, table):
        return [table.iloc[[index]] for index in range(len(table))]


class AutoGluon(Rival):
    """AutoGluon's predictor with its default preset, on log loss."""

    def fit(self, table):
        from autogluon.tabular import TabularPredictor

        # This verbosity still shows a member that fails to train, which would weaken the rival.
        TabularPredictor("y", eval_metric="log_loss", path="out", verbosity=1).fit(table)

    def load(self):
        from autogluon.tabular import TabularPredictor

        predictor = TabularPredictor.load("out", verbosity=1)
        predictor.persist()  # or else every call would read the members from disk
        return predictor

    def classes(self, predictor):
        return predictor.class_labels


class LightGBM(Rival):
    """One default `LGBMClassifier`, with every column that is not a number as a pandas category."""

    def fit(self, table):
        from lightgbm import LGBMClassifier

        features = self.prepare(table.drop(columns="y"))
        model = LGBMClassifier(verbose=-1, random_state=0).fit(features, table["y"])
        Path("model.pickle").write_bytes(pickle.dumps(model))

    def load(self):
        return pickle.loads(Path("model.pickle").read_bytes())

    def classes(self, model):
        return model.classes_

    def prepare(self, table):
        # Use the training rows' categories, so that LightGBM has none to recode while it is timed.
        training = pd.read_csv("train.csv", low_memory=False).drop(columns="y")
        words = training.select_dtypes(exclude=["number", "bool"]).astype("category")
        known = {
            name: table[name].where(table[name].isin(words[name].cat.categories)) for name in words
        }
        return table.assign(**known).astype(words.dtypes.to_dict())


CONTENDERS = {"coterie": Coterie(), "autogluon": AutoGluon(), "lightgbm": LightGBM()}


def median_seconds(predict, inputs):
    """Time one call after another, taking the inputs in turn, after a call that warms up."""
    predict(inputs[-1])
    seconds = []
    deadline = time.perf_counter() + TIMED_SECONDS
    while len(seconds) < MIN_TIMED_CALLS or time.perf_counter() < deadline:
        rows = inputs[len(seconds) % len(inputs)]
        start = time.perf_counter()
        predict(rows)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main(name, step):
    contender = CONTENDERS[name]
    if step == "fit":
        contender.fit(pd.read_csv("train.csv", low_memory=False))
        return
    model = contender.load()
    test = contender.prepare(pd.read_csv("test.csv", low_memory=False))
    if step == "predict":
        probabilities = pd.DataFrame(model.predict_proba(test))
        header = [f"p({label})" for label in contender.classes(model)]
        probabilities.to_csv(sys.stdout, header=header, index=False)
    elif step == "time-row":
        print(median_seconds(model.predict_proba, contender.single_rows(test.head(500))))
    elif step == "time-batch":
        print(median_seconds(model.predict_proba, [test]) / len(test))
    else:
        sys.exit(f"There is no step {step!r}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
