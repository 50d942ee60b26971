"""The rivals of `coterie fit`, as their users would write them: NAME train, or NAME predict."""

import pickle
import sys
from pathlib import Path

import pandas as pd


def scikit_learn(name, table):
    from lightgbm import LGBMClassifier
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.ensemble import RandomForestClassifier, StackingClassifier, VotingClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    members = [
        ("lightgbm", LGBMClassifier(verbose=-1, random_state=0)),
        ("forest", RandomForestClassifier(n_jobs=-1, random_state=0)),
        ("logistic", LogisticRegression(max_iter=1000)),
    ]
    ensemble = (
        VotingClassifier(members, voting="soft") if name == "vote" else StackingClassifier(members)
    )
    return make_pipeline(encoder, ensemble).fit(table.drop(columns="target"), table["target"])


def autogluon(_, table):
    from autogluon.tabular import TabularPredictor

    return TabularPredictor("target", eval_metric="log_loss", verbosity=0).fit(table)


if __name__ == "__main__":
    name, step = sys.argv[1:]
    if step == "train":
        model = (autogluon if name == "autogluon" else scikit_learn)(name, pd.read_csv("train.csv"))
        Path("model.pickle").write_bytes(pickle.dumps(model))
    else:
        shares = pickle.loads(Path("model.pickle").read_bytes()).predict_proba(
            pd.read_csv("test.csv")
        )
        pd.DataFrame(shares).sort_index(axis=1).add_prefix("p(").to_csv(sys.stdout, index=False)
