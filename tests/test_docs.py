"""The manual names everything, and its snippets run.

A page runs top to bottom in one folder. `sh` and `python` blocks are run and `yaml` blocks loaded; a block whose first
line is `# name.ext` is saved under that name. A comment above a block changes this: `<!-- test: slow needs xfoil -->`,
`<!-- test: exit 1 -->`, or `<!-- test: check -->` for one too long to run, whose syntax, paths and flags are checked.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

import bocli
from bocli.config.document import Document
from bocli.config.load import load_config
from bocli.config.schema import ConfigFile
from bocli.interface.cli import COMMANDS, group
from tests import needs

PAGES = [needs.ROOT / "README.md", *sorted((needs.ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- test: ([^\n]*?) -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NOT_RUN = {"text", "math", "json", "csv", "mermaid"}


def manual(name):
    return (needs.ROOT / "docs" / name).read_text()


def flags(name):
    command = group.get_command(click.Context(group), name)
    return {flag for each in command.params if isinstance(each, click.Option) for flag in each.opts}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_has_the_command_and_its_flags(name):
    (row,) = [line for line in manual("commands.md").splitlines() if line.startswith(f"| `bocli {name}")]
    assert flags(name) - {"--study"} <= set(re.findall(r"--?[a-z][\w-]*", row))


def test_the_manual_has_every_config_key():
    schema = ConfigFile.model_json_schema()
    keys = {key for section in (schema, *schema["$defs"].values()) for key in section["properties"]}
    assert keys - set(re.findall(r"`(\w+)`", manual("config.md"))) - {"parameters"} == set()


def test_the_manual_has_every_public_name():
    names = [*bocli.__all__, *(name for name in vars(bocli.Optimizer) if not name.startswith("_"))]
    assert [name for name in names if f"`{name}" not in manual("python.md")] == []


def runs():
    for page in PAGES:
        yield pytest.param(page, False, id=page.name, marks=() if page.name == "README.md" else pytest.mark.slow)
        if "<!-- test: slow" in page.read_text():
            yield pytest.param(page, True, id=f"{page.name}-slow", marks=pytest.mark.slow)


@pytest.mark.parametrize(("page", "slow"), list(runs()))
def test_the_snippets_run(page, slow, tmp_path, monkeypatch):
    for name in ("examples", "configs", "benchmarks"):
        shutil.copytree(needs.ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.study", ".*"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for marks, language, code in BLOCK.findall(page.read_text()):
        if "slow" in marks and not slow:
            continue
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
    ConfigFile.model_validate({"parameters": {"x": {}}} | keys)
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
            usage = subprocess.run([sys.executable, call[1], "--help"], capture_output=True, text=True).stdout
            assert [flag for flag in used if flag not in usage] == [], line
