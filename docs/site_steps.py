"""The two steps of `make docs` that are ours: one on each cell before Quarto, and one on the finished site."""

import ast
import html
import json
import re
import sys
from pathlib import Path
from typing import Any

PAGE = "docs/configuration.html"
ROW = re.compile(r"<tr[^>]*>\s*<td[^>]*><code>(\w+)</code></td>\s*<td[^>]*>.*?</td>\s*<td[^>]*>(.*?)</td>", re.DOTALL)


def _only_imports(source: str) -> bool:
    try:
        lines = [line for line in ast.parse(source).body if not ast.unparse(line).startswith("if TYPE_CHECKING:")]
    except SyntaxError:  # it has a magic command
        return False
    return bool(lines) and all(isinstance(line, ast.Import | ast.ImportFrom) for line in lines)


def mark_cell(cell: Any) -> None:
    "Fold a cell of imports, and mark a cell that is exported. nbdev calls this, and strips its own mark."
    if cell.cell_type != "code":
        return
    if _only_imports(cell.source):
        whose = "Imports of the module" if "export" in cell.directives_ else "Imports of the examples"
        cell.source = f"#| code-fold: true\n#| code-summary: {whose}\n{cell.source}"
    elif "export" in cell.directives_:
        cell.source = f"#| classes: exported\n{cell.source}"


def index_settings(site: Path) -> None:
    "Give each setting an anchor in the Configuration page's table, and an entry of its own in the search."
    page, index = site / PAGE, site / "search.json"
    text, entries = page.read_text(encoding="utf-8"), json.loads(index.read_text(encoding="utf-8"))
    start = text.index("<tbody", text.index('id="settings"'))
    for row in ROW.finditer(text[start : text.index("</table>", start)]):
        name, meaning = row[1], html.unescape(re.sub("<[^>]*>", "", row[2]))
        text = text.replace(row[0], row[0].replace("<tr", f'<tr id="setting-{name}"', 1), 1)
        link = f"{PAGE}?setting={name}#setting-{name}"  # with an address of its own, it is not listed under the page
        entries.append({"objectID": link, "href": link, "title": f"Configuration: {name}", "section": name})
        entries[-1]["text"] = f"{name}: {meaning}"
    page.write_text(text, encoding="utf-8")
    index.write_text(json.dumps(entries), encoding="utf-8")


if __name__ == "__main__":
    index_settings(Path(sys.argv[1]))
