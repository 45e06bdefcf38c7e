"""The examples in the manual run in a directory that holds the example table, and its links resolve."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from ctsyn_core import Synthesizer
from ctsyn_core.cli import run_cli, typer_app

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PARSE_ONLY_COMMANDS = {"app", "corpus", "pretrain"}
"""Long-running commands, whose arguments are parsed but not executed."""


def extract_examples(page):
    """Yield `(language, code)` for each Python block and each `ctsyn` command, in order."""
    for language, code in CODE_BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            yield language, code
        elif language == "sh":
            yield from ((language, line) for line in re.findall(r"^ctsyn (.*)", code.replace("\\\n", ""), re.MULTILINE))


def run_command(command, capsys):
    arguments, stdout_path = shlex.split(command, comments=True), None
    if ">" in arguments:
        *arguments, _, stdout_path = arguments
    if (name := arguments[0]) in PARSE_ONLY_COMMANDS:
        typer.main.get_command(typer_app).commands[name].make_context(name, arguments[1:])
        return
    capsys.readouterr()
    status = run_cli(arguments)
    captured = capsys.readouterr()
    assert status == 0, f"ctsyn {command}\n{captured.err}"
    if stdout_path:
        Path(stdout_path).write_text(captured.out, encoding="utf-8")


def read_without_code(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def extract_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_without_code(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if any(extract_examples(page))])
def test_examples_run(name, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    # The examples demonstrate calls rather than quality, so five training steps suffice.
    initialize = Synthesizer.__init__
    monkeypatch.setattr(Synthesizer, "__init__", lambda self, **settings: initialize(self, **settings | {"steps": 5}))
    namespace = {}
    for language, code in extract_examples(PAGES[name]):
        if language == "python":
            exec(compile(code, f"an example in {name}", "exec"), namespace)
        else:
            run_command(code, capsys)


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_resolve_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_without_code(page)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in extract_anchors(target)
