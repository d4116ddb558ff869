"""Timing and tables."""

import time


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
