"""Runs the Python blocks of each page, in order, as one program."""

import re
from pathlib import Path

import pytest

import jaxreg
from docs import figures, pages

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
OPTIONS_OF_JOBS = [
    ROOT / "conftest.py",
    ROOT / "examples/quickstart.py",
    *ROOT.glob("benchmarks/**/__main__.py"),
]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
SHELL = re.compile(r"^```sh\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:|#)([^)#\s]+)")


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=pytest.mark.slow if page.parent != ROOT else ())
        for page in PAGES
        if BLOCK.search(page.read_text("utf-8"))
    ],
    ids=name,
)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = "\n".join(BLOCK.findall(page.read_text("utf-8")))
    exec(compile(program, name(page), "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", [p for p in PAGES if SHELL.search(p.read_text("utf-8"))], ids=name)
def test_commands_name_scripts_and_options_that_exist(page):
    """The scripts take minutes to hours, so their own tests run them at smaller sizes."""
    commands = "".join(SHELL.findall(page.read_text("utf-8")))
    for module, script, rest in re.findall(r"^python (-m )?(\S+)([^#\n]*)", commands, re.MULTILINE):
        path = ROOT / (script.replace(".", "/") if module else script)
        source = (path / "__main__.py" if path.is_dir() else path.with_suffix(".py")).read_text()
        if script == "run.py":
            assert f'"{rest.split()[0]}":' in source
            source = "".join(map(Path.read_text, OPTIONS_OF_JOBS))
        shared = ROOT / "examples" / "learned" / "digits.py"
        source += shared.read_text("utf-8") if "learned" in script else ""
        assert [flag for flag in re.findall(r"--[\w-]+", rest) if f'"{flag}"' not in source] == []


@pytest.mark.slow
def test_the_figures_are_drawn(tmp_path):
    figures.main(tmp_path)
    drawn = {path.name for path in tmp_path.iterdir()}
    assert drawn < {path.name for path in (ROOT / "docs" / "images").iterdir()}
    assert len(drawn) == 6


def test_the_reference_has_every_name_of_the_top_level():
    listed = re.findall(r"^::: jaxreg\.(\w+)$", "".join(pages.pages().values()), re.MULTILINE)
    assert sorted(listed) == sorted(set(jaxreg.__all__) - set(pages.MODULES))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    links = LINK.findall(BLOCK.sub("", page.read_text("utf-8")))
    assert [link for link in links if not (page.parent / link).exists()] == []
