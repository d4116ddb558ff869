import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.helpers import ROOT


@pytest.mark.slow
def test_the_wheel_is_whole_and_runs_the_demo_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "runs", "__pycache__", "*.egg-info"))
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        expected = {path.relative_to(source).as_posix() for path in (source / "gluonts_eval").rglob("*.*")}
        assert expected | {"gluonts_eval/data/btc_hourly.csv.gz"} <= set(wheel.namelist())
        wheel.extractall(site)
    # Run from inside the unpacked wheel, which then comes first on the path.
    command = [
        sys.executable,
        "-m",
        "gluonts_eval",
        "demo",
        "--epochs",
        "1",
        "--windows",
        "21",
        "--out",
        tmp_path / "run",
    ]
    assert "For accuracy, use" in subprocess.check_output(command, cwd=site, text=True)
    page = (tmp_path / "run" / "report.html").read_text("utf-8")
    assert all(part in page for part in ("For accuracy, use", "@media print", "Plotly.react", "packed-plotly"))
