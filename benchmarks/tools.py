"""Timing, tables, and the last release to compare with."""

import io
import os
import pickle
import subprocess
import sys
import tarfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
RELEASE = "680b4e8"


def release_folder():
    """A folder from which `gluonts_eval` imports as version 0.2.0."""
    folder = ROOT / "build" / RELEASE
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "gluonts_eval"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def on_release(function, *arguments):
    """What a function that uses only the public names returns with that version."""
    folder = release_folder()
    code = f"""import pickle, sys, gluonts_eval
assert gluonts_eval.__file__.startswith({str(folder)!r})
function, arguments = pickle.load(sys.stdin.buffer)
pickle.dump(function(*arguments), sys.stdout.buffer)"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])}
    given = pickle.dumps((function, arguments))
    return pickle.loads(subprocess.check_output([sys.executable, "-c", code], input=given, cwd=folder, env=environment))


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def fastest(rivals, repeats=5):
    """The best time of each, taken in turns so that a busy moment hits all alike."""
    rounds = [{name: seconds(work) for name, work in rivals.items()} for _ in range(repeats)]
    return {name: min(times[name] for times in rounds) for name in rivals}


def markdown(rows):
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def share(value):
    return f"{100 * value:.1f}"
