"""The manual names everything, its links lead somewhere, and its snippets run.

A page runs top to bottom in one folder. `sh` and `python` blocks are run and `yaml` blocks loaded; a block whose first
line is `# name.ext` is saved under that name. A comment above a block changes this: `<!-- test: exit 1 -->`, or
`<!-- test: check -->` for one too long to run, whose syntax, paths and flags are checked. The blocks of a page that
have `<!-- test: slow -->` or `<!-- test: slow needs xfoil -->` run together, apart from the others.
"""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import click
import pytest

import bocli
from bocli.config.document import Document
from bocli.config.load import json_schema, load_config, validate
from bocli.interface.cli import COMMANDS, group
from tests import needs

FOLDERS = (".", "docs", "method", "benchmarks", "architecture")
PAGES = [page for folder in FOLDERS for page in sorted((needs.ROOT / folder).glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- test: ([^\n]*?) -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NOT_RUN = {"text", "math", "json", "csv", "mermaid"}


def manual(name):
    return (needs.ROOT / "docs" / name).read_text()


def name_of(page):
    return str(page.relative_to(needs.ROOT))


def flags(name):
    command = group.get_command(click.Context(group), name)
    return {flag for each in command.params if isinstance(each, click.Option) for flag in each.opts}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_has_the_command_and_its_flags(name):
    (row,) = [line for line in manual("commands.md").splitlines() if line.startswith(f"| `bocli {name}")]
    assert flags(name) - {"--study"} <= set(re.findall(r"--?[a-z][\w-]*", row))


def test_the_manual_has_every_config_key():
    schema = json_schema()
    keys = {key for section in (schema, *schema["$defs"].values()) for key in section["properties"]}
    assert keys - set(re.findall(r"`(\w+)`", manual("config.md"))) - {"parameters"} == set()


def test_the_manual_has_every_public_name():
    names = [*bocli.__all__, *(name for name in vars(bocli.Optimizer) if not name.startswith("_"))]
    assert [name for name in names if f"`{name}" not in manual("python.md")] == []


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_resolve(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"


def test_the_architecture_names_only_what_exists():
    text, package = prose(needs.ROOT / "architecture/architecture.md"), needs.ROOT / "bocli"
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", text)
    assert [path for path in paths if not (package / path).exists() and not (needs.ROOT / path).exists()] == []
    assert {f"{each.parent.name}/" for each in package.glob("*/__init__.py")} <= set(paths)
    for name, path in re.findall(r"`(\w+)` in `([\w/]+\.py)`", text):
        assert re.search(rf"^(def|class) {name}\b|^{name} = ", (package / path).read_text(), re.MULTILINE), name


def test_the_readme_lists_every_page_of_the_manual():
    listed = {target for target, _ in links(needs.ROOT / "README.md")}
    assert set((needs.ROOT / "docs").glob("*.md")) <= listed


def blocks(page, slow):
    return [block for block in BLOCK.findall(page.read_text()) if ("slow" in block[0]) == slow]


def runs():
    for page in PAGES:
        if blocks(page, False):
            marks = () if page == needs.ROOT / "README.md" else pytest.mark.slow
            yield pytest.param(page, False, id=name_of(page), marks=marks)
        if blocks(page, True):
            yield pytest.param(page, True, id=f"{name_of(page)}-slow", marks=pytest.mark.slow)


@pytest.mark.parametrize(("page", "slow"), list(runs()))
def test_the_snippets_run(page, slow, tmp_path, monkeypatch):
    for name in ("examples", "configs", "benchmarks"):
        shutil.copytree(needs.ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.study", ".*"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for marks, language, code in blocks(page, slow):
        needs.programs(*marks.partition("needs")[2].split())
        run_block(marks, language, code)


def run_block(marks, language, code):
    if saved := re.match(r"# ([\w/.-]+\.\w+)\n", code):
        Path(saved[1]).parent.mkdir(parents=True, exist_ok=True)
        Path(saved[1]).write_text(code[saved.end() :])
    if language == "yaml":
        check_config(code)
    elif "check" in marks:
        check_script(code)
    elif not saved and language not in NOT_RUN:
        program = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}[language]
        done = subprocess.run([*program, code], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        expected = re.search(r"exit (\d+)", marks)
        assert done.returncode == (int(expected[1]) if expected else 0), f"{code}\n{done.stderr}"


def check_config(code):
    path = Path("snippet.yaml")
    path.write_text(code)
    keys = Document.read(path).root.plain()
    validate(Document.of_mapping({"parameters": {"x": {}}} | keys).root)
    if "parameters" in keys:
        load_config(path)


def check_script(code):
    subprocess.run(["bash", "-n"], input=code, text=True, check=True)
    for path in re.findall(r"(?<![\w/.])(?:benchmarks|examples|configs|tests|\.ci)/[\w/.-]*\w", code):
        assert (needs.ROOT / path).exists() or ".study" in path, path
    for line in re.split(r"\n|&&|;|\|", code.replace("\\\n", " ")):
        if call := re.search(r"\bbocli (\w+)(.*)", line) if "benchmarks/" not in line else None:
            assert set(re.findall(r"--[\w-]+", call[2])) <= flags(call[1]), line
        elif (call := re.search(r"(benchmarks/\S+\.py)(.*)", line)) and (used := re.findall(r"--[\w-]+", call[2])):
            assert [flag for flag in used if not takes(needs.ROOT / call[1], flag)] == [], line


def takes(script, flag):
    """Whether a benchmark has the flag. Its source is read first, since its `--help` takes a second."""
    return f'add_argument("{flag}"' in script.read_text() or flag in usage(script)


@cache
def usage(script):
    return subprocess.run([sys.executable, script, "--help"], capture_output=True, text=True).stdout
