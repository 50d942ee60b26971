"""The fusion rules, by the names that `FusionClassifier` and the settings use.

To add one, subclass `Rule` or `WeightingRule`, and list it here and in `storage.names`.
"""

from coterie.fusion import fixed, learned, local, stabilizer
from coterie.fusion.base import Rule

RULES: dict[str, type[Rule]] = {
    "single_best": learned.SingleBest,
    "majority": fixed.Majority,
    "mean": fixed.Sum,
    "median": fixed.Median,
    "min": fixed.Minimum,
    "max": fixed.Maximum,
    "product": fixed.Product,
    "naive_bayes": learned.NaiveBayes,
    "templates": learned.Templates,
    "local_accuracy": local.LocalAccuracy,
    "local_class_accuracy": local.LocalClassAccuracy,
    "clustering": local.Clustering,
    "knora_eliminate": local.KnoraEliminate,
    "knora_union": local.KnoraUnion,
    "stabilizer": stabilizer.Stabilizer,
    "shrunk_stabilizer": learned.ShrunkStabilizer,
    "blend": learned.LeastSquares,
    "stacking": learned.Stacking,
    "auto": learned.Auto,
}
