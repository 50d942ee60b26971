import shutil

import numpy as np
import pytest
from helpers import coterie, customers, write_digits, write_settings
from hypothesis import settings

from coterie.tracking import quiet_mlflow

quiet_mlflow()  # which also turns usage data off
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def digits_run(tmp_path_factory):
    """A folder in which a tiny study of digits has run into `out`. Tests must not change it."""
    folder = tmp_path_factory.mktemp("digits")
    write_digits(folder / "digits.npz")
    write_settings(folder / "tiny.yaml")
    (folder / "printed.txt").write_text(coterie("run tiny.yaml --out out", folder))
    return folder


@pytest.fixture(scope="session")
def table_run(tmp_path_factory):
    """The same for a user's table, whose name is markup."""
    folder = tmp_path_factory.mktemp("table")
    customers().to_csv(folder / "<b>$x$.csv", index=False)
    write_settings(
        folder / "tiny.yaml",
        pool={"variants": 1},
        members={"tasks": "auto"},
        methods=["greedy", "margin", "blend"],
    )
    coterie("run tiny.yaml --data '<b>$x$.csv' --target Outcome --out out", folder)
    return folder


@pytest.fixture(scope="session")
def fit_run(tmp_path_factory):
    """The same for the short study, on a table with a rare class."""
    folder = tmp_path_factory.mktemp("fit")
    table = customers(600)[1:]
    rare = table["spend"] + np.random.default_rng(0).normal(0, 600, len(table)) > 2600
    table.assign(outcome=np.where(rare, "leaves", "stays")).to_csv(folder / "t.csv", index=False)
    (folder / "printed.txt").write_text(coterie("fit t.csv --target outcome --out out", folder))
    return folder


@pytest.fixture
def workspace(digits_run, tmp_path):
    """A copy of the digits run, without its MLflow store."""
    ignore = shutil.ignore_patterns("mlflow.db", "mlruns")
    return shutil.copytree(digits_run, tmp_path / "copy", ignore=ignore)


@pytest.fixture
def page():
    """A page of headless Chromium that can reach only loopback."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[only_loopback])
        yield browser.new_page(viewport={"width": 1400, "height": 900})
        browser.close()
