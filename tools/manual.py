"""Run the examples of the named pages (default: all), and write their output and figures into the manual.

A block fenced as `output` gets what the block before it printed. A figure is linked as figures/NAME.png, and is what
the page's code saved as NAME.png, or else the first screen of its NAME.html.
"""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```\n(\n```output\n.*?^```\n)?", re.DOTALL | re.MULTILINE)
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def write_downloads():
    """The files that the pages speak of as the reader's own."""
    import gluonts_eval as ge

    prices = ge.datasets.btc_hourly()["2019-08":"2019-09"].set_axis(["close"], axis=1)
    for month in ("2019-08", "2019-09"):
        prices.loc[month].to_csv(f"BTCUSDT-1h-{month}.csv")
    for name in ("ETH", "load"):
        prices.to_csv(f"{name}.csv")
    ge.datasets.example_panel().rename({"good": "naive"}).to_frame().to_csv("cross_validation.csv", index=False)


def printed(language, code, names):
    if language == "python":
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(code, names)
        return output.getvalue()
    if not code.startswith(("gluonts-eval", "python")):
        return ""
    return subprocess.check_output(["sh", "-ec", code], env=ENVIRONMENT, text=True)


def with_outputs(text):
    """Runs the examples in the working folder."""
    names = {"__name__": "__main__"}

    def run(example):
        language, code, has_output = example.groups()
        lines = [line.rstrip() for line in printed(language, code, names).strip("\n").splitlines()]
        return f"```{language}\n{code}```\n" + ("\n".join(["\n```output", *lines, "```\n"]) if has_output else "")

    write_downloads()
    return EXAMPLE.sub(run, text)


def keep_figure(name):
    target = ROOT / "docs" / "figures" / f"{name}.png"
    if Path(target.name).exists():
        shutil.copy(target.name, target)
        return
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))
        tab = browser.new_page(viewport={"width": 1100, "height": 640})
        tab.goto(Path(f"{name}.html").absolute().as_uri())
        tab.screenshot(path=target)


if __name__ == "__main__":
    for page in [Path(name).absolute() for name in sys.argv[1:]] or PAGES:
        if EXAMPLE.search(text := page.read_text()):
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                page.write_text(with_outputs(text))
                for name in re.findall(r"figures/([\w-]+)\.png", text):
                    keep_figure(name)
                os.chdir(ROOT)
