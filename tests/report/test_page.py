"""The pages, in a real browser at the widths of phones, a tablet and a desk."""

import numpy as np
import pandas as pd
import pytest
from helpers import read
from sklearn.metrics import confusion_matrix

from coterie.papers.stages import study_of
from coterie.report import figures
from coterie.report.answer import Answer
from coterie.report.comparison import Comparison
from coterie.report.verdict import on_test_rows
from coterie.study.runner.run import open_folder
from coterie.study.shipped import SavedModel

# Whatever sticks out of the page, or has a part scrolled out of sight.
HIDDEN = """[...document.querySelectorAll('html, figure, label, table, td, figcaption')]
    .filter(it => it.scrollWidth > it.clientWidth + 1).map(it => it.outerHTML.slice(0, 80))"""
# The words of tables that are spread over two lines.
BROKEN = r"""[...document.querySelectorAll('td, th')].flatMap(cell => [...cell.childNodes])
    .filter(node => node.nodeType == Node.TEXT_NODE)
    .flatMap(node => [...node.data.matchAll(/\w+/g)].filter(word => {
        const range = new Range()
        range.setStart(node, word.index)
        range.setEnd(node, word.index + word[0].length)
        return range.getClientRects().length > 1
    }).map(word => word[0]))"""
# Figures are drawn at 150 dots an inch with 10-point text.
TEXT_PIXELS = "[...document.images].map(it => 150 * 10 / 72 * it.width / it.naturalWidth)"


def assert_readable(page, path, n_figures):
    requests = []
    page.on("request", lambda sent: requests.append(sent.url))
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
    for width in (320, 390, 800, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("new Promise(requestAnimationFrame)")
        page.wait_for_function("[...document.images].every(it => it.complete)")
        assert page.evaluate(HIDDEN) == page.evaluate(BROKEN) == [], width
        assert len(sizes := page.evaluate(TEXT_PIXELS)) == n_figures
        assert all((9 if width == 320 else 11) <= size < 20 for size in sizes), (width, sizes)
    assert [url for url in requests if not url.startswith(("data:", "file:"))] == []
    assert "nan" not in page.inner_text("body").lower().split()


@pytest.fixture(scope="module")
def many_classes(study, make_table):
    table = make_table(900, seed=0)
    names = [f"Department of internationalisation {number}" for number in range(12)]
    table["y"] = np.take(names, table["spend"].rank().astype(int) * 12 // 901)
    table["days_since_the_customer_last_contacted_support"] = table["noise"] ** 2
    table["AVeryLongColumnNameWithoutAnyPlaceToBreakIt"] = table["noise"] ** 3
    return study("many", {"pool.models": ["logistic"]}, table)


@pytest.mark.parametrize(
    ("run", "n_figures", "name"),
    [("digits_run", 13, "digits.npz"), ("table_run", 12, "<b>$x$.csv")],
)
def test_a_full_studys_report_leads_with_the_answer(run, n_figures, name, request, page):
    out = request.getfixturevalue(run) / "out"
    assert_readable(page, out / "report.html", n_figures)
    model = read(out / "model.json")
    size, accuracy = model["ensemble"]["cardinality"], f"{model['test_accuracy']:.2%}"
    assert page.inner_text("h1") == (
        f"Use {size} of the {model['pool_size']} members: {accuracy} test accuracy, on rows "
        f"held out from {name}"
    )
    assert "search.generations: 5" in page.inner_text("#answer")


@pytest.mark.parametrize(("run", "n_figures"), [("weighted", 5), ("many_classes", 3)])
def test_a_short_studys_report_shows_one_score_everywhere(run, n_figures, request, page):
    results = request.getfixturevalue(run)
    assert_readable(page, results.fetch("report.html"), n_figures)
    column = f"test_{results.metric}"
    score = f"{results.model[column]:.4f}"
    for place in ("h1", "#metrics .marked", "#methods .marked", "#methods tr:last-child >> nth=1"):
        assert score in page.inner_text(place)
    candidates = results.searches["blend"].candidates(0)
    assert f"{candidates[column][candidates['chosen']].item():.4f}" == score


def test_a_click_enlarges_a_figure(plain, page):
    page.goto(plain.fetch("report.html").as_uri())
    before = page.evaluate(TEXT_PIXELS)[0]
    page.locator("img").first.click()
    assert page.evaluate(TEXT_PIXELS)[0] > 1.8 * before


@pytest.mark.parametrize(("second", "n_figures"), [("plain", 1), ("blind", 0), ("other_data", 0)])
def test_the_comparison_leads_with_the_verdict(plain, second, n_figures, request, tmp_path, page):
    runs = [plain, request.getfixturevalue(second)]
    verdict = on_test_rows(*runs)
    sides = [SavedModel(run.name, None, run) for run in runs]
    (tmp_path / "page.html").write_bytes(Comparison(sides, verdict).page())
    assert_readable(page, tmp_path / "page.html", n_figures)
    assert page.inner_text("h1") == verdict.headline


def star_of(figure):
    (star,) = (line for line in figure.axes[0].lines if line.get_marker() == "*")
    return star.get_xydata()[0]


def test_the_stars_have_the_score_after_early_exit(study):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2500, 15))).add_prefix("x")
    # A line explains one part of the class, and trees another, so that a blend needs both.
    table["y"] = table.sum(axis=1) + 5 * (table["x0"] * table["x1"] > 0) + rng.normal(size=2500) > 2
    results = study("exits", {"search.early_exit": 0.01, "search.metric": "roc_auc"}, table)
    candidates, answer = results.searches["blend"].candidates(0), Answer(results)
    score = 1 - candidates["validation_loss"][candidates["chosen"]].item()
    assert abs(1 - answer.ensemble["validation_loss_without_exit"] - score) > 1e-5
    for figure in (figures.cost(answer, None), figures.fronts([results])):
        assert star_of(figure)[1] == pytest.approx(score, abs=1e-6)
    assert f"ROC AUC is {score:.4f} with early exit" in " ".join(answer.details)


def test_the_star_on_the_curve_has_the_answers_recall_and_precision(weighted):
    answer = Answer(weighted)
    recall, precision = star_of(figures.precision_recall(answer))
    assert f"recall {recall:.1%}" in " ".join(answer.details)
    assert f"precision {precision:.1%}" in " ".join(answer.details)


def test_the_confusion_matrix_counts_the_decided_labels(plain):
    rows = np.load(plain.fetch("tested.npz"))
    counts = [int(text.get_text()) for text in figures.confusion(Answer(plain)).axes[0].texts]
    assert counts == confusion_matrix(rows["truth"], rows["predicted"]).ravel().tolist()


def test_the_confusion_matrix_has_whole_names(many_classes):
    labels = figures.confusion(Answer(many_classes)).axes[0].get_yticklabels()
    for label, name in zip(labels, many_classes.about["classes"], strict=True):
        assert label.get_text().replace("\n", " ").startswith(name)


def test_every_front_has_the_chosen_ensemble(digits_run):
    with open_folder(digits_run / "out", study_of) as results:
        assert [search.front()["chosen"].sum() for search in results.searches.values()] == [1] * 4
