"""The page in headless Chromium."""

import base64
import json
import os
import shutil
import subprocess
import unicodedata
from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.by import By

from bocli.config.load import load_config
from bocli.interface.cli import group
from bocli.study.study import Study
from tests import needs
from tests.calibrations import PARAMETERS, SD, TRUTH, calibrate, cooling, noise
from tests.interface.report.pages import rows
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


@pytest.mark.parametrize("name", ["one", "two", "twenty", "wing", "front", "learn", "designed", "levels", "empty"])
def test_it_loads_with_no_error_and_no_request_and_fits_the_window(browser, tmp_path, name):
    assert visit(browser, report(name, tmp_path)) == ([], set())
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_a_calibration_shows_its_intervals_and_its_fit_on_a_phone(browser, tmp_path):
    (config := tmp_path / "config.yaml").write_text(
        json.dumps({"parameters": PARAMETERS, "match": {TYPED[0]: {"value": [*cooling(**TRUTH) + noise()], "sd": SD}}})
    )
    _, uncertainty = calibrate(Study(load_config(config)), lambda a, k: {TYPED[0]: cooling(a, k)}, 12)
    assert CliRunner().invoke(group, ["report", str(config)], catch_exceptions=False).exit_code == 0
    browser.set_window_size(390, 800)
    try:
        assert visit(browser, tmp_path / "config.study/report.html") == ([], set())
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    finally:
        browser.set_window_size(1200, 900)
    assert set(uncertainty.cells()["k"]) <= set(texts(browser, "#intervals td"))
    assert TYPED[0] in texts(browser, "#fit svg text") and len(texts(browser, "script")) == 1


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


LEAST_TEXT = 9  # px

# Each piece of visible text, with its size as drawn, its right edge and the number of lines that it takes.
MEASURE = """
const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), found = [];
while (walker.nextNode()) {
  const node = walker.currentNode, parent = node.parentElement, range = document.createRange();
  range.selectNode(node);
  const box = range.getBoundingClientRect(), matrix = parent.getScreenCTM?.() ?? {a: 1, b: 0};
  if (!node.data.trim() || !box.width) continue;
  const size = parseFloat(getComputedStyle(parent).fontSize) * Math.hypot(matrix.a, matrix.b);
  found.push({text: node.data, size, left: box.left, right: box.right, lines: range.getClientRects().length,
              number: parent.matches("td[data-n], td.number"), section: parent.closest("section")?.id});
}
return found;
"""


@pytest.fixture(scope="module", params=["twelve", "wing"])
def wide(request, tmp_path_factory):
    return report(request.param, tmp_path_factory.mktemp(request.param))


@pytest.mark.parametrize("width", [390, 800])
def test_on_a_narrow_screen_all_text_is_readable_and_whole(browser, wide, width):
    screen = {"width": width, "height": 844, "deviceScaleFactor": 3, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    try:
        visit(browser, wide)
        pieces, page_width = (
            browser.execute_script(MEASURE),
            browser.execute_script("return document.documentElement.scrollWidth"),
        )
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert page_width <= width
    assert {"convergence", "slices", "maps", "trials"} <= {each["section"] for each in pieces}
    assert [each for each in pieces if each["size"] < LEAST_TEXT] == []
    assert [each for each in pieces if each["number"] and each["lines"] > 1] == []
    if width == 390:  # a wider screen scrolls its tables
        assert [each for each in pieces if each["left"] < 0 or each["right"] > width] == []
        shown = Counter(each["text"] for each in pieces if each["section"] == "trials")
        assert not Counter(value for row in rows(wide.read_text()) for value in row.values() if value) - shown


def test_on_a4_no_column_is_lost_and_the_headings_repeat(browser, wide):
    needs.programs("pdftohtml")
    visit(browser, wide)
    printed = browser.execute_cdp_cmd("Page.printToPDF", {"paperWidth": 8.27, "paperHeight": 11.69})
    (pdf := wide.with_suffix(".pdf")).write_bytes(base64.b64decode(printed["data"]))
    call = ["pdftohtml", "-xml", "-i", "-stdout", "-nomerge", "-zoom", str(96 / 72), pdf]
    document = ElementTree.fromstring(subprocess.run(call, check=True, capture_output=True).stdout)
    pieces = [piece for piece in document.iter("text") if "".join(piece.itertext()).strip()]
    sizes = {font.get("id"): float(font.get("size")) for font in document.iter("fontspec")}
    assert min(sizes[piece.get("font")] for piece in pieces if piece.get("width") != "0") >= LEAST_TEXT

    pages = [" ".join(" ".join(page.itertext()).split()) for page in document.iter("page")]
    pages = [unicodedata.normalize("NFKC", text) for text in pages]  # the font has ligatures
    first = next(index for index, text in enumerate(pages) if "trials.csv has every digit" in text)
    table, words = rows(wide.read_text()), Counter(" ".join(pages[first:]).split())
    assert not Counter(word for row in table for value in row.values() for word in value.split()) - words
    assert all(heading in words for heading in table[0] if " " not in heading)
    assert len(pages) > first + 1 and all(text.startswith("trial ") for text in pages[first + 1 :])
    if '<section id="front">' in wide.read_text():
        before = " ".join(pages[: first + 1]).split()
        assert all(row["thickness_ratio[11]"] in before for row in rows(wide.read_text(), "front"))
    assert texts(browser, ".sheet") == [] and browser.get_log("browser") == []


def test_a_trials_file_names_and_images_stay_inert(browser, tmp_path):
    sample = replace(SAMPLES["few"], settings={**SAMPLES["few"].settings, "images": ["*.svg", "*.png"]})
    config, folder = sample.save(tmp_path), tmp_path / "config.study" / "trials" / "0001"
    folder.mkdir(parents=True)
    name = '"><img src=absent.png onerror="document.title=1">.png'
    Image.new("RGB", (8, 8)).save(folder / name)
    (folder / "plot.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8" onload="console.error(1); top.document.title=1">'
        '<script>console.error(2)</script><style>h1 { display: none }</style><image href="absent.png"/></svg>'
    )
    assert CliRunner().invoke(group, ["report", str(config)]).exit_code == 0
    assert visit(browser, tmp_path / "config.study" / "report.html") == ([], set())
    assert browser.execute_script("return [...document.images].map(each => each.naturalWidth)") == [8, 8]
    assert texts(browser, "#images h3") == ["plot.svg", name] and len(texts(browser, "script")) == 1
    assert browser.title.endswith("bocli report") and browser.find_element(By.TAG_NAME, "h1").is_displayed()
