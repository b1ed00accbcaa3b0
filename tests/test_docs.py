"""Runs the examples of every page: its Python, and its `fedshrink` commands."""

import doctest
import re
import shlex
from pathlib import Path

import pytest
from fedshrink.cli import main

ROOT = Path(__file__).parent.parent
PAGES = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)


@pytest.mark.slow
@PAGES
def test_examples(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    names, runner = {}, doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M):
        if language == "python":
            exec(code, names)
        elif language == "pycon":
            examples = doctest.DocTestParser().get_doctest(code, names, page.name, None, None)
            assert not runner.run(examples, clear_globs=False).failed
            names = examples.globs
        elif language == "sh":
            for command in re.findall(r"^fedshrink (.*)", code, re.M):
                assert main(shlex.split(command, comments=True)) == 0, command


@PAGES
def test_links(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", page.read_text())
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            assert anchor in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
                for title in re.findall(r"^#+ (.*)", file.read_text(), re.M)
            ]
