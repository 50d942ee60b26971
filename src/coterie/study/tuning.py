"""Each unlike model, tuned on validation rows by a small seeded Optuna study."""

from typing import Any

import optuna

from coterie.arrays import Array
from coterie.pool.members import Members
from coterie.pool.models import MODELS, make_model
from coterie.quiet import quiet_optuna


def tuned_model(
    name: str,
    training: tuple[Array, Array],
    validation: tuple[Array, Array],
    classes: Array,
    trials: int,
    seed: int,
) -> Any:
    """The trained model with the least Brier score. The first trial has the default settings."""
    ranges, models = MODELS[name][1], []
    targets = validation[1][:, None] == classes

    def brier_score(trial: optuna.Trial) -> float:
        settings = {
            key: trial.suggest_int(key, int(least), int(most), log=True)
            if isinstance(default, int)
            else trial.suggest_float(key, least, most, log=True)
            for key, (default, least, most) in ranges.items()
        }
        models.append(make_model(name, seed, **settings).fit(*training))
        answers = Members({}, classes).ask(models[-1], validation[0])
        return float(((answers - targets) ** 2).sum())

    with quiet_optuna():
        study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(n_startup_trials=4, seed=seed)
        )
        study.enqueue_trial({key: default for key, (default, _, _) in ranges.items()})
        study.optimize(brier_score, n_trials=trials)
    return models[study.best_trial.number]
