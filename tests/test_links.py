"""No link is broken, in the repository or on the site, and no page claims too much."""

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


def all_pages():
    readmes = [ROOT / "data/README.md", *ROOT.glob("nbs/lib/*/README.md")]
    return [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *readmes, *notebooks()]


def test_large_is_not_called_the_papers_recipe():
    """It has the paper's sizes, but neither its weights nor its features."""
    assert [page for page in all_pages() if "the paper's recipe" in " ".join(prose(page).split())] == []


def test_each_room_has_a_readme():
    rooms = {path.parent for path in ROOT.glob("nbs/lib/*/*.ipynb") if not path.parent.name.startswith(".")}
    assert rooms and [room.name for room in rooms if not (room / "README.md").exists()] == []


def test_links_in_pages_and_notebooks():
    links = [(page, link.path) for page in all_pages() for link in local(re.findall(r"\]\(([^)\s]+)\)", prose(page)))]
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
    entries = json.loads((ROOT / "_docs/search.json").read_text(encoding="utf-8"))
    assert [entry["text"][:6] for entry in entries if entry["title"] == "Configuration: lam"] == ["lam: λ"]
    assert 'id="setting-lam"' in pages[ROOT / "_docs/docs/configuration.html"]
