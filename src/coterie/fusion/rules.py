"""The fusion rules, by the names that `FusionClassifier` and the settings use.

To add one, subclass `Rule` or `WeightingRule`, and list it here and in `storage.names`.
"""

from coterie.fusion import auto, fixed, least_squares, local, profiles, stabilizer
from coterie.fusion.base import Rule

RULES: dict[str, type[Rule]] = {
    "single_best": profiles.SingleBest,
    "majority": fixed.Majority,
    "mean": fixed.Sum,
    "median": fixed.Median,
    "min": fixed.Minimum,
    "max": fixed.Maximum,
    "product": fixed.Product,
    "naive_bayes": profiles.NaiveBayes,
    "templates": profiles.Templates,
    "local_accuracy": local.LocalAccuracy,
    "local_class_accuracy": local.LocalClassAccuracy,
    "clustering": local.Clustering,
    "knora_eliminate": local.KnoraEliminate,
    "knora_union": local.KnoraUnion,
    "stabilizer": stabilizer.Stabilizer,
    "shrunk_stabilizer": least_squares.ShrunkStabilizer,
    "blend": least_squares.LeastSquares,
    "stacking": profiles.Stacking,
    "auto": auto.Auto,
}
