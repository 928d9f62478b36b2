"""A real JupyterLab in a real browser, for the tests of the widgets and the App."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from playwright.sync_api import Locator, Page, expect, sync_playwright

from humancog.core.files import write_json

PATIENCE = 90  # seconds for any one thing to happen; only a failing test waits that long
LAPTOP = {"width": 1366, "height": 680}  # what a small laptop's browser leaves for the page


@contextmanager
def chromium() -> Iterator[Page]:
    "A page in the chromium on the PATH, which reaches loopback only. Without one, the test is skipped."
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("there is no chromium on the PATH")
    expect.set_options(timeout=PATIENCE * 1000)
    offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=offline) as browser:
        page = browser.new_page(viewport={"width": 1300, "height": 1000})
        page.set_default_timeout(PATIENCE * 1000)
        yield page


def _address(server: subprocess.Popen[bytes], home: Path) -> str:
    "Where the server listens, from the file that it writes once it has a port."
    deadline = time.monotonic() + PATIENCE
    while server.poll() is None and time.monotonic() < deadline:
        for path in home.glob("jpserver-*.json"):
            if (text := path.read_text()).endswith("}"):
                return json.loads(text)["url"]
        time.sleep(0.1)
    pytest.fail("JupyterLab did not start; its log is in the captured output")


@contextmanager
def jupyterlab(project: Path, notebook: str) -> Iterator[Page]:
    "A page with `notebook` open, in a JupyterLab on loopback that serves `project`, with fresh settings."
    with chromium() as page, TemporaryDirectory() as home:
        token = secrets.token_hex()
        folders = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
        # Or JupyterLab asks about its news, in a box that lies over the page.
        settings = Path(home, "lab/user-settings/@jupyterlab/apputils-extension/notification.jupyterlab-settings")
        write_json(settings, {"fetchNews": "false", "checkForUpdates": False})
        options = [
            *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
            "--LabApp.extension_manager=readonly",  # the default one asks PyPI for its packages
        ]
        environment = os.environ | dict.fromkeys(folders, home) | {"JUPYTER_TOKEN": token}
        with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=project, env=environment) as server:
            try:
                page.goto(f"{_address(server, Path(home))}lab/tree/{notebook}?token={token}")
                yield page
            finally:
                server.terminate()  # it stops its kernels first


_PANEL = "window.jupyterapp?.shell.currentWidget"


def run_all(page: Page) -> None:
    "Run every cell of the open notebook, once its kernel is ready."
    kernel = f"{_PANEL}?.sessionContext?.session?.kernel"
    page.wait_for_function(f"{kernel}?.connectionStatus === 'connected' && {kernel}.status === 'idle'")
    page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")


def restart_kernel(page: Page) -> None:
    "Give the open notebook a new kernel."
    page.evaluate(f"{_PANEL}.sessionContext.restartKernel()")


def cell_types(page: Page) -> list[str]:
    "The type of each cell of the open notebook, which JupyterLab's own keys would change."
    return page.evaluate(f"[...{_PANEL}.content.model.cells].map((cell) => cell.type)")


def use_theme(page: Page, theme: str) -> None:
    "Switch JupyterLab to its Light or its Dark theme."
    name = f"JupyterLab {theme}"
    page.evaluate("(theme) => window.jupyterapp.commands.execute('apputils:change-theme', { theme })", name)
    expect(page.locator("body")).to_have_attribute("data-jp-theme-name", name)
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)


def fits_in_both_themes(screen: Locator, stem: Path) -> None:
    "Check that all of a screen can be seen at once, and leave a screenshot in each theme for a person to look at."
    for theme in "Dark", "Light":
        use_theme(screen.page, theme)
        screen.evaluate("(screen) => screen.scrollIntoView({ block: 'center' })")
        screen.page.screenshot(path=f"{stem}-{theme.lower()}.png")
        expect(screen).to_be_in_viewport(ratio=0.99)
        assert screen.evaluate("(screen) => screen.scrollHeight <= screen.clientHeight + 1")


def colour_at(image: Locator, x: float, y: float) -> list[int]:
    "The red, green and blue of an image, at a point of the window."
    return image.evaluate(
        """(image, [x, y]) => {
            const { left, top, width, height } = image.getBoundingClientRect();
            const pen = new OffscreenCanvas(1, 1).getContext("2d");
            pen.drawImage(image, left - x, top - y, width, height);
            return [...pen.getImageData(0, 0, 1, 1).data].slice(0, 3);
        }""",
        [x, y],
    )
