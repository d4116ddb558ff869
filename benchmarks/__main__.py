"""Run the named benchmarks (default: all) and put each table between its markers in docs/."""

import importlib
import re
import sys
import warnings
from pathlib import Path

NAMES = [
    "kernel",
    "evaluator",
    "operations",
    "commands",
    "growth",
    "training",
    "backtests",
    "gpu",
    "prediction",
    "out_of_core",
    "comparison",
    "calibration",
    "short_runs",
    "lasting_gaps",
    "uneven",
    "seeds",
    "papers",
    "repairs",
    "monitoring",
    "preset",
    "market",
]
DOCS = Path(__file__).parent.parent / "docs"


def publish(name, table):
    print(f"\n{name}\n{table}", flush=True)
    marked = re.compile(rf"(<!-- bench:{name} -->\n).*?(<!-- /bench -->)", re.DOTALL)
    for page in DOCS.glob("*.md"):
        if marked.search(text := page.read_text()):
            page.write_text(marked.sub(lambda match: f"{match[1]}{table}\n{match[2]}", text))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Using a non-tuple sequence")
    for module in sys.argv[1:] or NAMES:
        for name, table in importlib.import_module(f"benchmarks.{module}").run():
            publish(name, table)
