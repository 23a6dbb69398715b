"""The report's page as text, for the tests that need no browser."""

import re
from html import unescape
from pathlib import Path

from bs4 import BeautifulSoup

from bocli.interface.report.page import Report
from bocli.interface.report.table import Folders

NO_FOLDERS = Folders(Path("/absent"), lambda number: Path("/absent", str(number)))


def render(findings, title=""):
    return Report(findings, NO_FOLDERS).page(title)


def sections(page):
    """Each section's text, by its id."""
    found = re.findall(r'<section id="([\w-]+)">(.*?)</section>', page, re.DOTALL)
    return {name: " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split()) for name, html in found}


def rows(page, section="trials"):
    """A section's table of trials, as a mapping from heading to text for each row."""
    html = re.search(rf'<section id="{section}">.*?(<table class="sortable".*?</table>)', page, re.DOTALL)[1]
    lines = BeautifulSoup(html, "html.parser").select("tbody tr")
    return [{cell["data-h"]: cell.text for cell in line.select("td")} for line in lines]
