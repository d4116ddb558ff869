"""The README, the docs and the notebooks: their code runs, and their links lead somewhere."""

import re
import subprocess
import sys

import pytest

import gluonts_eval as ge
from tests.helpers import ROOT
from tools.manual import ENVIRONMENT, EXAMPLE, PAGES


def wording(text):
    """Without the figures and the spacing, which may differ from machine to machine."""
    return re.sub(r"[-+]?[\d.,]*\d|─+", "#", text).split()


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda p: p.name)
def test_the_examples_on_a_page_run_and_print_what_it_shows(page, tmp_path):
    copy, text = tmp_path / page.name, page.read_text()
    copy.write_text(re.sub(r"figures/", "", text))
    subprocess.run([sys.executable, ROOT / "tools" / "manual.py", copy], check=True)
    assert "```output\n```" not in text
    # On another processor a network may train to other verdicts.
    if not re.search("DeepAR|Chronos", "".join(example[1] for example in EXAMPLE.findall(text))):
        assert wording(copy.read_text()) == wording(re.sub(r"figures/", "", text))


@pytest.mark.slow
@pytest.mark.parametrize("notebook", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_leaves_no_files(notebook, tmp_path):
    import nbformat
    from nbclient import NotebookClient

    stored = nbformat.read(notebook, 4)
    assert all(cell.execution_count for cell in stored.cells if cell.cell_type == "code")
    NotebookClient(stored, timeout=900).execute(cwd=tmp_path, env=ENVIRONMENT | {"NOTEBOOK_EPOCHS": "1"})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_names_everything_public():
    text = (ROOT / "docs" / "reference.md").read_text()
    names = [name for module in (ge, ge.stats, ge.models, ge.ev, ge.datasets) for name in module.__all__]
    assert [name for name in names if not re.search(rf"`(ge\.)?{name}`", text)] == []
