"""The options that several commands share, and how options are spelt and read."""

import inspect
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gluonts_eval.errors import InputError, as_amounts
from gluonts_eval.stats.tails import HIGHEST_VAR_LEVEL
from gluonts_eval.store import journal
from gluonts_eval.store.files import MANIFEST

FLAGS: dict[object, str] = {
    "prediction_length": "--horizon",
    "num_samples": "--samples",
    "weights": "--portfolio",
    "var_levels": "--var-level",
    "models": "--model",
    "only": "--models",
    ("dayfirst", False): "--monthfirst",
    ("positive", False): "--as-is",
    ("is_return", False): "--as-is",
    ("is_return", True): "no --as-is",
    ("scaled", False): "--no-scaled",
}

Files = Annotated[
    list[str], Argument(metavar="FILE...", help="CSV (also .zip, .gz), Parquet, Feather, freqtrade JSON or xlsx.")
]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="The folder of a backtest.")]
Jobs = Annotated[int | None, Option(min=1, help="Worker processes. [default: for a long backtest, one a core]")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers share this file system.")
]

Baseline = Annotated[
    str | None, Option(help="The model to measure others against. [default: the strongest built-in baseline]")
]
MetricNames = Annotated[
    list[str] | None,
    Option(
        "--metric",
        metavar="NAME",
        help="Such as mase, wql, tail:below=-0.02 or your MODULE:NAME. Repeatable; the first ranks the models.",
    ),
]
Scaled = Annotated[
    bool | None,
    Option("--scaled/--no-scaled", help="Give each series an equal say. [default: if --as-is series differ in size]"),
]
Recalibrate = Annotated[
    str | None, Option(metavar="METHOD", help="Repair each model: temperature, isotonic, conformal or aci.")
]
Weights = Annotated[
    list[str] | None,
    Option(metavar="ASSET=WEIGHT", help="Also judge a portfolio, such as BTC=0.6,ETH=0.4. A short is negative."),
]
VarLevels = Annotated[
    list[str] | None,
    Option("--var-level", metavar="LEVEL", help="A level of VaR and expected shortfall, such as 0.99. Repeatable."),
]
FailOn = Annotated[
    list[str] | None,
    Option(
        metavar="CHECK",
        help=(
            "Exit with 3 if a model other than the baseline is 'miscalibrated', overall or in recent windows, or is "
            "'worse' than it. Repeatable."
        ),
    ),
]
Json = Annotated[
    Path | None, Option("--json", metavar="FILE", help='Also write it all as JSON. With "-", print only that.')
]

TIMES_AND_NUMBERS = {
    "dayfirst": Annotated[bool | None, Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.")],
    "timezone": Annotated[str | None, Option(help="The zone of times that state none. [default: UTC]")],
    "decimal": Annotated[str | None, Option(help='The decimal mark, "." or ",".')],
    "sheet": Annotated[str | None, Option(help="The sheet of a workbook.")],
}
PRICE_FILES = TIMES_AND_NUMBERS | {
    "time_column": Annotated[str | None, Option(help="Its name, or its number from 1.")],
    "price_column": Annotated[str | None, Option(help="Its name, or its number from 1.")],
    "asset_column": Annotated[str | None, Option(help="The column that names each row's asset.")],
    "volume_column": Annotated[str | None, Option(help="For --past volume: its name, or its number from 1.")],
    "duplicates": Annotated[str | None, Option(help='Keep the "first" or "last" of rows with one time.')],
    "bar": Annotated[str | None, Option(help='Take the last price of each bar of this length, such as "1h" or "1W".')],
    "stamps": Annotated[str | None, Option(help='Whether a time marks its bar\'s "open" or "close". [default: open]')],
}
Pool = Annotated[str | None, Option(metavar="har,garch", help='Add a model "pool" with equal shares of these.')]
JUDGING = {"pool": Pool, "baseline": Baseline, "metrics": MetricNames, "scaled": Scaled, "recalibrate": Recalibrate}
JUDGING |= {"portfolio": Weights, "var_levels": VarLevels, "fail_on": FailOn}


def taking(*groups: Mapping[str, Any]) -> Callable[[Any], Any]:
    """Gives a command groups of options that have no default, in place of its last parameter, `**_`."""

    def extend(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY, default=None)
        shared = [keyword(name, annotation=kind) for group in groups for name, kind in group.items()]
        command.__signature__ = inspect.Signature([*own, *shared])
        command.__annotations__ |= {parameter.name: parameter.annotation for parameter in shared}
        return command

    return extend


def as_flag(name: str, value: object, flags: Mapping[Any, str] = FLAGS) -> str:
    """How one of Python's keywords is typed here."""
    flag = flags.get((name, value) if isinstance(value, bool) else name, "--" + name.replace("_", "-"))
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return flag if value is None or isinstance(value, bool) else f"{flag} {shlex.quote(text)}"


def command_line() -> str:
    """As it was typed, with `~` again wherever the shell has put the home folder."""
    home, words = str(Path.home()), ["gluonts-eval"]
    for word in sys.argv[1:]:
        before, found, after = word.partition(home)
        if found and len(home) > 1 and before[-1:] in ("", "=") and after[:1] in ("", "/", "\\"):
            words.append(f"{before}~{after[:1]}{shlex.quote(after[1:]) if after[1:] else ''}")
        else:
            words.append(shlex.quote(word))
    return " ".join(words)


def listed(given: Sequence[str] | str | None) -> list[str]:
    """From an option that may be repeated, or hold several with commas between."""
    texts = [given] if isinstance(given, str) else given or []
    return [word.strip() for text in texts for word in text.split(",") if word.strip()]


def named_amounts(flag: str, given: Sequence[str] | None, example: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for pair in listed(given):
        name, _, number = (part.strip() for part in pair.rpartition("="))
        if not name or not re.fullmatch(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)(e[-+]?\d+)?", number):
            raise InputError(
                f'{flag} cannot read "{pair}". Write it like {example}, with a decimal point and no thousands marks.'
            )
        if name in found:
            raise InputError(f"{flag} names {name} twice. Give its net amount once.")
        found[name] = float(number)
    return found and as_amounts(flag, found)


def var_levels(given: Sequence[str] | None) -> list[float]:
    levels = []
    for text in listed(given):
        number = text.removesuffix("%")
        level = float(number) / (1 if number == text else 100) if re.fullmatch(r"\d*\.?\d+", number) else 0
        if not 0.5 < level <= HIGHEST_VAR_LEVEL:
            raise InputError(
                f"--var-level {text} is not between 0.5 and {HIGHEST_VAR_LEVEL}. Write it like 0.99 or 99%."
            )
        levels.append(round(level, 9))
    return sorted(set(levels))


def require_json_file(path: Path | None) -> None:
    if path and path != Path("-") and (path.suffix.lower() != ".json" or path.name in (MANIFEST, journal.INDEX)):
        raise InputError(f'--json {path} could overwrite data. Give it a file of its own that ends in .json, or "-".')
