"""Makes each library notebook a pytest test, and ends the run with the line `N passed, N failed`."""

import multiprocessing
import os
import re
import sys

import pytest

SHARED = "HUMANCOG_SHARED"

# Each notebook gets a process of its own, forked from one that has already paid for the slow imports.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["nbdev.test", "accelerate", "timm", "transformers.modeling_utils", "seaborn"])


def run_notebook(path, flags, log, environment):
    from nbdev.test import test_nb

    os.environ.update(environment)
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
        passed, _ = test_nb(path, skip_flags=["slow"], force_flags=flags)
    sys.exit(not passed)


def passes(path, log, flags=(), **environment):
    """Runs a notebook's cells in a new process, and tells whether they all passed."""
    process = FORKS.Process(target=run_notebook, args=(path, flags, log, environment))
    process.start()
    process.join()
    return not process.exitcode


class NotebookRun(pytest.Item):
    def runtest(self):
        log = self.config.cache.mkdir("notebooks") / (re.sub(r"\W+", "-", self.nodeid) + ".log")
        if not passes(self.path, log, [self.name]):
            pytest.fail(log.read_text(), pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.nodeid


class Notebook(pytest.File):
    def collect(self):
        text = self.path.read_text(encoding="utf-8")
        yield NotebookRun.from_parent(self, name="cells")
        if "| slow" in text:
            slow = NotebookRun.from_parent(self, name="slow")
            slow.add_marker("slow")
            yield slow
        if SHARED in text and not os.environ.get(SHARED):
            skipped = NotebookRun.from_parent(self, name="real data")
            skipped.add_marker(pytest.mark.skip(reason=f"{SHARED} names no folder of real data and reference outputs"))
            yield skipped


@pytest.hookimpl(trylast=True)
def pytest_configure(config):
    os.environ["XDG_STATE_HOME"] = str(config.cache.mkdir("state"))  # where runs note their paths


def pytest_collect_file(file_path, parent):
    if file_path.suffix == ".ipynb" and {"lib", "paper"} & set(file_path.relative_to(parent.config.rootpath).parts):
        return Notebook.from_parent(parent, path=file_path)
    return None


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):  # one of xdist's workers
        return
    if reporter := config.pluginmanager.get_plugin("terminalreporter"):
        count = {name: len(reporter.stats.get(name, [])) for name in ("passed", "failed", "error", "skipped")}
        skipped = f", {count['skipped']} skipped" if count["skipped"] else ""
        print(f"{count['passed']} passed, {count['failed'] + count['error']} failed{skipped}")
