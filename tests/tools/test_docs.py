"""Runs the examples in the README and the manual.

On each page, a `python` block that starts with a file's name is saved as that file, and the other `python` blocks run
as one script. In a `console` block each `$` line runs, and must print the lines under it, but for numbers and `...`.
"""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = ["getting-started", "python-interface", "command-line", "migrating", "pytorch"]


def pattern(line):
    parts = (re.split(r"\d[\d.e+-]*", part) for part in line.split("..."))
    return ".*".join(r"[\d.e+-]+".join(re.sub(r"(\\ )+", " +", re.escape(text)) for text in part) for part in parts)


@pytest.fixture
def page_modules(here, monkeypatch):
    """Lets a page import its own files, and forgets them afterwards."""
    monkeypatch.syspath_prepend(here)
    yield
    for path in here.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_examples(page, cli, here, page_modules):
    shutil.copytree(ROOT / "examples", here / "examples")
    blocks = re.findall(r"^```(python|console)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)
    assert blocks
    scope = {}
    for index, (language, text) in enumerate(blocks):
        if language == "console":
            for command, shown in re.findall(r"^\$ py2onnx (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
                if command.endswith(".svg") and not shutil.which("dot"):
                    continue
                done = cli(*shlex.split(command), status=int(bool(re.search(r"^error:|^~", shown))))
                for line in shown.splitlines():
                    assert re.search(f"^{pattern(line)}$", done.err + done.out, re.MULTILINE), done.err + done.out
        elif name := re.match(r"# (\w+\.py)\n", text):
            (here / name[1]).write_text(text)
        else:
            (here / f"block_{index}.py").write_text(text)
            scope = runpy.run_path(str(here / f"block_{index}.py"), scope)
    if page == "docs/command-line.md":  # its recipe for ONNX's own test runner
        done = subprocess.run([sys.executable, "-m", "pytest", "test_cases.py"], capture_output=True, text=True)
        assert done.returncode == 0 and "2 passed" in done.stdout, done.stdout


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r'(?:\]\(|src=")(?!\w+:|#)([^)"#]+)', prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_demo(cli, here):
    assert "speed-up" in subprocess.check_output([sys.executable, ROOT / "examples/demo.py"], encoding="utf-8")
    cli("run", "out/my_lstm")
    cli("diff", "out/my_lstm", "out/my_lstm.onnx")
