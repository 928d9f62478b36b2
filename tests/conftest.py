import subprocess
import sys
from pathlib import Path

import pytest

from humancog.data.demo import write_demo

NBS = Path(__file__).parents[1] / "nbs"


class Project:
    """A user's project folder, with its own settings.ini and feature store."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "settings.ini").write_text("[humancog]\nstore = store\n")

    def python(self, *arguments, check=True, cwd="."):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder / cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr[-4000:]
        return done

    def humancog(self, *arguments, **options):
        return self.python("-m", "humancog", *arguments, **options)

    def papermill(self, name, check=True, cwd=".", **parameters):
        """Runs a notebook. With no output path, papermill writes it to standard output."""
        flags = [part for item in parameters.items() for part in ("-p", *item)]
        return self.python("-m", "papermill", NBS / f"{name}.ipynb", *flags, check=check, cwd=cwd)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def small_project(project):
    """A project whose demo has 30 scenes."""
    write_demo(project.folder / "data/demo", scenes=30)
    return project
