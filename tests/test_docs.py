"""Runs the shell and Python blocks of each page of the manual, in order."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import valiter

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```text output\n(.*?)^```$)?", re.M | re.S)

# One interpreter serves a page, so that its blocks share their variables.
DRIVER = """
import subprocess, sys
scope = {"__name__": "__main__"}
for language, code, shown in eval(sys.stdin.read()):
    if language == "python":
        exec(code, scope)
    elif language == "sh":
        done = subprocess.run(["bash", "-euc", code], stdout=subprocess.PIPE, text=True, check=True)
        assert shown in done.stdout, f"{code} printed\\n{done.stdout}"
"""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    command = tmp_path / "bin" / "valiter"
    command.parent.mkdir()
    command.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m valiter "$@"\n')
    command.chmod(0o755)
    path = os.pathsep.join(
        [str(command.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    done = subprocess.run(
        [sys.executable, "-c", DRIVER],
        input=repr(BLOCK.findall(page.read_text())),
        cwd=tmp_path,
        env={**os.environ, "PATH": path, "MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: valiter\.(\w+)$", (ROOT / "docs/python.md").read_text(), re.M)
    assert sorted([*listed, "__version__"]) == sorted(valiter.__all__)
