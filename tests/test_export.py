"""humancog/ is what nbdev makes of the notebooks, and they are as nbdev leaves them."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def files(root, pattern):
    return {path.relative_to(root).as_posix(): path.read_text() for path in root.glob(pattern)}


def changed_by(command, pattern, copy):
    """Runs an nbdev command on a copy of the notebooks, and lists the files that then differ from ours."""
    shutil.copytree(ROOT / "nbs", copy / "nbs")
    shutil.copy(ROOT / "pyproject.toml", copy)
    subprocess.run([Path(sys.executable).with_name(command)], cwd=copy, stdin=subprocess.DEVNULL, check=True)
    fresh, committed = files(copy, pattern), files(ROOT, pattern)
    return sorted(name for name in fresh | committed if fresh.get(name) != committed.get(name))


def test_the_export_is_up_to_date(tmp_path):
    stale = changed_by("nbdev-export", "humancog/**/*.py", tmp_path)
    assert not stale, "Run `make export`, and delete modules whose notebook is gone"


def test_the_notebooks_are_clean(tmp_path):
    assert not changed_by("nbdev-clean", "nbs/**/*.ipynb", tmp_path), "Run `make export`"
