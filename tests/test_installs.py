"""The package as others install it: in a new environment outside the checkout, with only what it declares."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest

from humancog.data.demo import write_demo

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def run(*command, cwd=None):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    done = subprocess.run(command, cwd=cwd, env=clean, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert not done.returncode, done.stderr[-4000:]
    return done.stdout


def install(environment, requirement, packages_of=None, constraints=ROOT / "constraints.txt"):
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    if packages_of:  # PyTorch unpacks to 5 GB, so the dependencies that pip has just installed there are linked
        ours = shutil.ignore_patterns("humancog*")
        shutil.copytree(packages_of / "lib", environment / "lib", False, ours, os.link, dirs_exist_ok=True)
    options = "--no-compile", "--constraint", constraints
    run(sys.executable, "-m", "pip", "--python", environment, "install", *options, requirement)
    return environment


@pytest.fixture(scope="module")
def scratch():
    with tempfile.TemporaryDirectory() as folder:  # pytest would keep its own
        yield Path(folder)


@pytest.fixture(scope="module")
def repository(scratch):
    """The working tree as one commit, so that what is not yet committed is tested too."""
    run("git", "init", "--bare", scratch / "humancog.git")
    git = "git", "--git-dir", scratch / "humancog.git", "--work-tree", ROOT
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--no-gpg-sign", "-m", "Test")
    return scratch / "humancog.git"


@pytest.fixture(scope="module")
def from_wheel(scratch, repository):
    run("git", "clone", repository, scratch / "clone")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", scratch, scratch / "clone")
    return install(scratch / "from wheel", *scratch.glob("*.whl"))


@pytest.fixture(scope="module")
def from_git(scratch, repository, from_wheel):
    return install(scratch / "from git", f"git+{repository.as_uri()}", packages_of=from_wheel)


@pytest.fixture(scope="module")
def at_the_floors(scratch, from_wheel):
    """The wheel, with the oldest version of each dependency that it allows."""
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (scratch / "floors.txt").write_text("\n".join(declared).replace(">=", "=="))
    return install(scratch / "at the floors", *scratch.glob("*.whl"), constraints=scratch / "floors.txt")


@pytest.fixture(params=["from_wheel", "from_git", "at_the_floors"])
def environment(request):
    return request.getfixturevalue(request.param)


def test_only_the_package_and_its_dependencies_are_there(environment, project):
    code = "import sys, importlib.util as u; print(*(s.origin for s in map(u.find_spec, sys.argv[1:]) if s))"
    names = "humancog", "nbdev", "fastcore", "IPython", "jupyter_core", "fiftyone", "pandas", "pytest"
    found = run(environment / "bin/python", "-c", code, *names, cwd=project.folder)
    assert [found.strip()] == list(map(str, environment.glob("lib/*/site-packages/humancog/__init__.py")))
    assert list(environment.glob("lib/*/site-packages/humancog-*/licenses/LICENSE"))


def test_every_system_imports(environment, project):
    code = "import peft; from humancog.systems.registry import systems; print(*systems())"
    assert "vlm" in run(environment / "bin/python", "-c", code, cwd=project.folder).split()


def test_the_demo_trains(environment, small_project, repository):
    folder = small_project.folder
    assert "drawn demo" in run(environment / "bin/humancog", "train", "--steps=2", "--validations=1", cwd=folder)
    (manifest,) = folder.glob("runs/*/run.json")
    commit = run("git", "-C", repository, "rev-parse", "HEAD").strip() if environment.name == "from git" else None
    assert json.loads(manifest.read_text())["commit"] == commit


def test_ground_finds_a_box_and_draws_it(environment, project):
    (photo,) = write_demo(project.folder / "demo", scenes=1).rglob("*.jpg")
    frame = json.loads(photo.with_suffix(".json").read_text())
    boxes = [box[:4] for box, name in zip(frame["boxes"], frame["names"]) if name == "person"]
    code = f"""
import json, humancog
found = humancog.ground({str(photo)!r}, "PERSONX is waving", boxes={boxes})
found.save("found.png")
print(json.dumps(found.boxes))
"""
    (box,) = json.loads(run(environment / "bin/python", "-c", code, cwd=project.folder))
    assert box in boxes and (project.folder / "found.png").is_file()


def test_a_run_from_another_machine_predicts(environment, project):
    released, folder = ROOT / "tests/fixtures/0.1.0", project.folder
    shutil.copytree(released / "run", folder / "their run")
    options = "--run", "their run", "--out", "mine.jsonl", "--precision", "fp32"
    run(environment / "bin/humancog", "predict", released / "dataset/test.jsonl", *options, cwd=folder)
    mine, theirs = (
        [json.loads(line)["boxes"] for line in (folder / name).read_text().splitlines()]
        for name in ("mine.jsonl", "their run/predictions/test.jsonl")
    )
    assert mine == theirs


def test_my_own_system_is_compared_over_folds(from_wheel, small_project):
    folder, humancog = small_project.folder, from_wheel / "bin/humancog"
    (folder / "mine.py").write_text(re.search(r"```python\n(.*?)```", (ROOT / "docs/own.md").read_text(), re.DOTALL)[1])
    brief = "--folds=3", "--steps=4", "--validations=1"
    run(humancog, "train", "--model=mine.py", "--hidden=8", "--out=mine", *brief, cwd=folder)
    run(humancog, "train", "--model=context", "--out=context", *brief, cwd=folder)

    tested = [line for path in sorted(folder.glob("mine/fold-*/predictions/test.jsonl")) for line in path.open()]
    theirs = [{"annot_id": made["annot_id"], "boxes": made["boxes"]} for made in map(json.loads, tested)]
    for made in theirs[:5]:
        made["boxes"][0] = None
    (folder / "theirs.jsonl").write_text("".join(json.dumps(made) + "\n" for made in theirs))

    table = run(humancog, "compare", "mine", "context", "theirs.jsonl", cwd=folder)
    assert all(name in table for name in ("mine", "context", "theirs"))
    assert "unanswered" in table.lower()
