"""The page in headless Chromium."""

import json
import os
import shutil

import pytest
from click.testing import CliRunner
from selenium import webdriver
from selenium.webdriver.common.by import By

from bocli.cli import group
from tests import needs
from tests.sample_studies import SAMPLES, TYPED

pytestmark = pytest.mark.slow

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--window-size=1200,900"),
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    needs.programs("chromium", "chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (
        *FLAGS,
        f"--user-data-dir={tmp_path_factory.mktemp('profile')}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def visit(browser, path):
    """The console's messages, and the addresses that the page asked for."""
    browser.get("about:blank")
    browser.get_log("browser"), browser.get_log("performance")
    browser.get(path.as_uri())
    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    requests = [each["params"] for each in events if each["method"] == "Network.requestWillBeSent"]
    addresses = {each["request"]["url"] for each in requests if each["documentURL"] == path.as_uri()}
    return browser.get_log("browser"), {each for each in addresses if not each.startswith("data:")} - {path.as_uri()}


def report(name, folder):
    result = CliRunner().invoke(group, ["report", str(SAMPLES[name].save(folder))], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return folder / "config.study" / "report.html"


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


def test_a_faulty_page_would_be_noticed(browser, tmp_path):
    (page := tmp_path / "faulty.html").write_text("<img src='absent.png'><script>undefinedName</script>")
    messages, addresses = visit(browser, page)
    assert any("undefinedName" in each["message"] for each in messages)
    assert addresses == {(tmp_path / "absent.png").as_uri()}


@pytest.mark.parametrize("name", ["one", "two", "twenty", "wing", "front", "learn", "empty"])
def test_it_loads_with_no_error_and_no_request_and_fits_the_window(browser, tmp_path, name):
    assert visit(browser, report(name, tmp_path)) == ([], set())
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_the_table_sorts_by_value_with_empty_cells_last(browser, tmp_path):
    visit(browser, report("wing", tmp_path))
    trials, columns = list(SAMPLES["wing"].history()), texts(browser, "#trials th")

    def order_after_clicking(name):
        browser.find_elements(By.CSS_SELECTOR, "#trials th button")[columns.index(name)].click()
        return [trials[int(number) - 1] for number in texts(browser, "#trials td:first-child")]

    assert order_after_clicking("tol") == sorted(trials, key=lambda trial: trial.parameters["tol"])
    drags = sorted(trial.outputs["drag"] for trial in trials if "drag" in trial.outputs)
    blanks = [None] * (len(trials) - len(drags))
    assert [trial.outputs.get("drag") for trial in order_after_clicking("drag")] == drags + blanks
    assert [trial.outputs.get("drag") for trial in order_after_clicking("drag")] == drags[::-1] + blanks
    schemes = [trial.parameters["scheme"] for trial in order_after_clicking("scheme")]
    assert schemes == sorted(schemes)
    assert browser.get_log("browser") == []


def test_names_and_notes_show_as_typed(browser, tmp_path):
    script, formula, quoted, _ = TYPED
    assert visit(browser, report("typed", tmp_path)) == ([], set())
    assert len(texts(browser, "script")) == 1
    assert {script, formula, quoted} <= set(texts(browser, "#trials th"))
    assert {script, formula, quoted} <= set(texts(browser, "#slices svg text"))
    assert set(TYPED) <= set(texts(browser, "#trials td"))
    assert texts(browser, "#failures .typed") == [script]
