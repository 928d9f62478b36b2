"""humancog/ is what nbdev makes of the notebooks."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def modules(root):
    return {path.relative_to(root).as_posix(): path.read_text() for path in root.glob("humancog/**/*.py")}


def test_the_export_is_up_to_date(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=tmp_path, check=True)
    fresh, committed = modules(tmp_path), modules(ROOT)
    stale = sorted(name for name in fresh | committed if fresh.get(name) != committed.get(name))
    assert not stale, "Run `make export`, and delete modules whose notebook is gone"
