import pytest

from coterie.core.labels import positive_class


@pytest.mark.parametrize(
    ("classes", "counts", "positive"),
    [
        ([0, 1], [10, 90], 1),
        ([-1, 7], [10, 90], 7),
        (["10", "9"], [90, 10], "10"),
        ([False, True], [10, 90], True),
        (["No", "YES"], [10, 90], "YES"),
        (["Y", "n"], [90, 10], "Y"),
        (["churn", "stay"], [39, 61], "churn"),
        (["churn", "stay"], [40, 60], "stay"),
        (["churn", "stay"], [90, 10], "stay"),
        (["yes", "maybe"], [90, 10], "maybe"),
        (["stay", "churn"], [50, 50], "stay"),
    ],
)
def test_the_positive_class(classes, counts, positive):
    assert classes[positive_class(classes, counts)] == positive


@pytest.mark.parametrize(
    ("classes", "named"), [([0, 1], "0"), (["False", "True"], False), (["No", "Yes"], "no")]
)
def test_a_named_class_overrules_it_however_it_is_typed(classes, named):
    assert positive_class(classes, [90, 10], named) == 0


def test_only_one_of_two_classes_can_be_named():
    with pytest.raises(ValueError, match="needs two classes"):
        positive_class(["a", "b", "c"], [1, 1, 1], "a")
