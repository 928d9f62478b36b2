"""`humancog.browse` on a laptop, with no FiftyOne beside it."""

import nbformat
import pytest
from browser import LAPTOP, fits_in_both_themes, jupyterlab, run_all
from playwright.sync_api import expect

import humancog
from humancog.data.build import small_demo


@pytest.mark.slow
def test_a_mistake_is_seen_whole_and_all_is_a_choice(tmp_path):
    def choose(outcome):
        menu.select_option(label=outcome)
        expect(count).to_have_text(f"of {counts[outcome]}")
        expect(menu.locator("option:checked")).to_have_text(outcome)

    data = small_demo(tmp_path / "drawn")
    run, samples = humancog.train(data=data.folder, model="random", out=tmp_path / "run"), data.splits["test"]
    wrong = sum(made.boxes != sample.links for made, sample in zip(run.predictions(data, "test"), samples))
    counts = {"mistake": wrong, "all": len(samples)}
    cell = nbformat.v4.new_code_cell("import humancog\nhumancog.browse('run')")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=kernel), tmp_path / "browse.ipynb")

    with jupyterlab(tmp_path, "browse.ipynb") as page:
        page.set_viewport_size(LAPTOP)
        run_all(page)
        browser = page.locator(".browser")
        menu, count = browser.get_by_label("Outcome"), browser.locator(".count")
        choose("mistake")
        fits_in_both_themes(browser, tmp_path / "browser")
        choose("all")
