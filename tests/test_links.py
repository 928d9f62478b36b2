"""No link is broken, in the repository or on the site."""

import json
import re
import subprocess
from html import unescape
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[1]


def notebooks():
    return [path for path in ROOT.glob("nbs/**/*.ipynb") if ".ipynb_checkpoints" not in path.parts]


def local(links):
    return [parts for parts in map(urlsplit, links) if not parts.scheme and not parts.netloc]


def prose(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".md":
        return text
    return "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown")


def test_links_in_pages_and_notebooks():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "data/README.md", *notebooks()]
    links = [(page, link.path) for page in pages for link in local(re.findall(r"\]\(([^)\s]+)\)", prose(page)))]
    assert len(links) > 50
    assert [(page, path) for page, path in links if not (page.parent / path).exists()] == []


@pytest.mark.slow
def test_links_on_the_site():
    subprocess.run(["make", "docs"], cwd=ROOT, check=True, stdin=subprocess.DEVNULL)
    pages = {path: path.read_text(encoding="utf-8") for path in (ROOT / "_docs").rglob("*.html")}
    assert len(pages) > len(notebooks())
    broken = []
    for page, text in pages.items():
        for link in local(map(unescape, re.findall(r'<\w[^<>]* (?:href|src)="([^"]+)"', text))):
            target = (page.parent / unquote(link.path)).resolve() if link.path else page
            anchored = not link.fragment or f'id="{unquote(link.fragment)}"' in pages.get(target, "")
            if not (target.exists() and anchored) or target.suffix in (".md", ".ipynb"):
                broken.append((page.name, link.geturl()))
    assert broken == []
