"""The README, the docs and the notebooks: their code runs, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gluonts_eval as ge
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "NOTEBOOK_EPOCHS": "1",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("gluonts-eval")]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    prices = ge.datasets.btc_hourly()["2019-08":"2019-09"].set_axis(["close"], axis=1)
    for month in ("2019-08", "2019-09"):
        prices.loc[month].to_csv(tmp_path / f"BTCUSDT-1h-{month}.csv")
    for name in ("ETH", "load"):
        prices.to_csv(tmp_path / f"{name}.csv")
    ge.datasets.example_panel().rename({"good": "naive"}).to_frame().to_csv(
        tmp_path / "cross_validation.csv", index=False
    )
    for command in commands(page):
        quick = f"{command} --epochs 1" if command.split()[1] in ("backtest", "demo") else command
        subprocess.run(quick, shell=True, cwd=tmp_path, env=ENVIRONMENT, check=True)
    subprocess.run([sys.executable, "-c", "\n".join(blocks(page, "python"))], cwd=tmp_path, check=True)


@pytest.mark.slow
@pytest.mark.parametrize("notebook", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_leaves_no_files(notebook, tmp_path):
    import nbformat
    from nbclient import NotebookClient

    stored = nbformat.read(notebook, 4)
    assert all(cell.execution_count for cell in stored.cells if cell.cell_type == "code")
    NotebookClient(stored, timeout=900).execute(cwd=tmp_path, env=ENVIRONMENT)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_api_page_names_everything_public():
    text = (ROOT / "docs" / "api.md").read_text()
    names = [name for module in (ge, ge.stats, ge.models, ge.ev, ge.datasets) for name in module.__all__]
    assert [name for name in names if not re.search(rf"`(ge\.)?{name}`", text)] == []
