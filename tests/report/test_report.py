"""The pages, in a real browser at the widths of a phone and of a desk."""

import numpy as np
import pytest
from helpers import coterie, read
from sklearn.metrics import recall_score

from coterie.papers.stages import study_of
from coterie.study.runner.run import open_folder

# Whatever sticks out of the page, or has a part scrolled out of sight.
HIDDEN = """[...document.querySelectorAll('html, figure, label, table, td, figcaption')]
    .filter(own => own.scrollWidth > own.clientWidth + 1).map(own => own.outerHTML.slice(0, 80))"""
# Figures are drawn at 150 dots an inch with 10-point text.
TEXT_PIXELS = "[...document.images].map(own => 150 * 10 / 72 * own.width / own.naturalWidth)"


def assert_readable(page, path, figures):
    requests = []
    page.on("request", lambda sent: requests.append(sent.url))
    for width in (1400, 390):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(own => own.open = true)")
        assert page.evaluate(HIDDEN) == []
        assert len(sizes := page.evaluate(TEXT_PIXELS)) == figures
        assert 11 <= min(sizes) <= max(sizes) < 20
    page.locator("img").first.click()
    assert page.evaluate(TEXT_PIXELS)[0] > 1.8 * sizes[0]
    assert [url for url in requests if not url.startswith(("data:", "file:"))] == []
    assert "nan" not in page.inner_text("body").lower().split()


@pytest.mark.parametrize(
    ("run", "figures", "name"), [("digits_run", 13, "digits"), ("table_run", 12, "<b>$x$")]
)
def test_the_report_leads_with_the_answer(run, figures, name, request, page):
    out = request.getfixturevalue(run) / "out"
    assert_readable(page, out / "report.html", figures)
    model = read(out / "model.json")
    size, accuracy = model["ensemble"]["cardinality"], model["test_accuracy"]
    assert (
        page.inner_text("h1")
        == f"Use {size} of the {model['pool_size']} members: {accuracy:.2%} test accuracy on {name}"
    )
    assert "search.generations: 5" in page.inner_text("#answer")
    assert f"{accuracy:.2%}" in page.inner_text("tr.shipped")


def test_a_rare_class_shows(fit_run, page):
    assert_readable(page, fit_run / "out/report.html", 5)
    tested = np.load(fit_run / "out/tested.npz")
    recall = recall_score(tested["truth"], tested["probabilities"].argmax(axis=1), pos_label=0)
    assert f"recall of class leaves is only {recall:.0%}" in page.inner_text("#answer")
    assert f"{tested['truth'].mean():.2%}" in page.inner_text("table")  # the baseline's accuracy


def test_the_comparison(table_run, fit_run, tmp_path, page):
    printed = coterie(f"compare {fit_run}/out {table_run}/out --html page.html", tmp_path)
    assert_readable(page, tmp_path / "page.html", 1)
    assert page.inner_text("h1") == printed.splitlines()[0]


def test_every_front_has_the_chosen_ensemble(digits_run):
    with open_folder(digits_run / "out", study_of) as results:
        assert [own.front()["chosen"].sum() for own in results.searches.values()] == [1] * 4
