"""The `benchmark` verb: which model is best over several data sets."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from gluonts_eval.analysis.benchmark import ratios
from gluonts_eval.analysis.benchmark.inputs import Tasks, read_tasks
from gluonts_eval.analysis.benchmark.ratios import Ratios
from gluonts_eval.analysis.compare.pairs import BETTER, TIE, UNTESTED, in_confidence_set, marks_of
from gluonts_eval.analysis.compare.verb import compare
from gluonts_eval.errors import InputError, require_choice
from gluonts_eval.metrics.loss import AnyLoss
from gluonts_eval.panel import Panel
from gluonts_eval.present.formats import Style, figure, level_name, listing, p_text, percent, plural, some
from gluonts_eval.present.markup import as_latex, as_markdown
from gluonts_eval.present.result import Figure, MaybeAxes, Result, stacked
from gluonts_eval.present.table import SEED_SPREAD, Cell, Mark, Table, numbers, ranges, with_field, with_spread
from gluonts_eval.stats.arrays import Array, as_levels
from gluonts_eval.stats.inference import ALPHA
from gluonts_eval.stats.multiplicity import adjust_p_values

SCOPES = {"groups": "on data sets like these", "cases": "on these data sets only"}


@dataclass(frozen=True, repr=False, eq=False)
class Benchmark(Result):
    """The result of `benchmark`. docs/comparing.md describes the columns of its `table`."""

    loss: str
    baseline: str
    confidence: float
    clip: float | None
    across: str
    """What the tests ran across: "groups", "cases", or empty if there were none."""
    pairs: pd.DataFrame
    """Each model against each one below it in the table."""
    scores: pd.DataFrame
    """The loss of each model (column) on each data set (row), as a mean over seeds; NaN where it was imputed."""
    _seed_sd: pd.DataFrame
    _outcomes_on: Callable[[str], pd.Series]

    def plot(self, ax: MaybeAxes = None, *, top: int = 30) -> Figure:
        """The critical-difference diagram of the `top` models by mean rank, on `ax` if given."""
        from gluonts_eval.present.charts.critical_difference import diagram

        ranks = self.table.set_index("model")["mean_rank"]
        ties = self.pairs.loc[self.pairs["outcome"] == TIE, ["model", "baseline"]]
        caption = "Untested: the order may be chance."
        if self.across:
            caption = (
                "A bar joins models whose skill cannot be told apart.\n"
                f"With {level_name(self.confidence)} confidence the best {SCOPES[self.across]} is among those in bold."
            )
        kept = set(self.table["model"][self.table["in_confidence_set"].fillna(False)])
        label = f"Mean rank by {self.loss} over {plural(len(self.scores), 'data set')}"
        return diagram(ranks, set(map(frozenset, ties.to_numpy())), kept, label, caption, top, ax)

    def to_latex(self, *, by_dataset: bool = False) -> str:
        """A tabular with the best in bold and its ties underlined. `by_dataset` gives the losses on each data set."""
        return as_latex(self._complete(self._by_dataset() if by_dataset else self.brief()))

    def to_markdown(self, *, by_dataset: bool = False) -> str:
        """A table with the best in bold and its ties in italics. `by_dataset` gives the losses on each data set."""
        return as_markdown(self._complete(self._by_dataset() if by_dataset else self.brief()))

    def brief(self) -> Table:
        """The few columns that are shown when it is printed."""
        rows = self.table
        columns = {
            "model": rows["model"],
            "skill": with_field(
                numbers(rows["skill"], percent), mark=_marks(1 - rows["skill"], rows["in_confidence_set"])
            ),
            "95% range": ranges(rows["ci_low"].mask(rows["model"] == self.baseline), rows["ci_high"], percent),
            "mean rank": numbers(rows["mean_rank"], "{:.2f}".format),
            "win rate": numbers(rows["win_rate"], percent),
        }
        notes = [f"Skill by {self.loss} against {self.baseline}, over {plural(len(self.scores), 'data set')}."]
        notes.append(f"Ranges and ties hold {SCOPES[self.across]}." if self.across else "Ties are untested.")
        if self.clip:
            notes.append(f"Ratios to the baseline are clipped at a factor of {self.clip:g}.")
        return Table.of("Benchmark (higher skill is better)", columns, notes)

    def _by_dataset(self) -> Table:
        rows, untested = [], []
        for dataset, losses in self.scores.iterrows():
            outcomes = self._outcomes_on(dataset).reindex(losses.index, fill_value=UNTESTED).where(losses.notna(), "")
            if (outcomes == UNTESTED).any():
                untested.append(dataset)
            cells = map(with_spread, numbers(losses, figure), self._seed_sd.loc[dataset, losses.index])
            rows.append([Cell(dataset), *with_field(cells, mark=marks_of(losses, outcomes))])
        notes = [f"Ties are untested for {some(untested)}."] if untested else []
        notes += [SEED_SPREAD] if self._seed_sd.notna().any(axis=None) else []
        return Table.of(
            self.loss, dict(zip([self.loss, *self.scores.columns], zip(*rows, strict=True), strict=True)), notes
        )


@dataclass(frozen=True, repr=False, eq=False)
class SideBySide(Benchmark):
    """For several losses. `table` and `pairs` gain a column `metric`, and the columns of `scores` a level."""

    each: Mapping[str, Benchmark]

    @classmethod
    def of(cls, each: Mapping[str, Benchmark]) -> "SideBySide":
        boards = list(each.values())
        merged: dict[str, Any] = vars(boards[0]) | {"headline": tuple(board.headline[0] for board in boards)}
        merged |= {"loss": listing(board.loss for board in boards)}
        for name in ("table", "pairs"):
            merged[name] = stacked(getattr(board, name).assign(metric=metric) for metric, board in each.items())
        for name in ("notes", "left_out"):
            merged[name] = tuple(dict.fromkeys(line for board in boards for line in getattr(board, name)))
        merged["scores"] = pd.concat({metric: board.scores for metric, board in each.items()}, axis=1)
        return cls(**merged, each=each)

    def plot(self, ax: MaybeAxes = None, *, top: int = 30) -> Figure:
        """That of the first loss. `each` has the others."""
        return next(iter(self.each.values())).plot(ax, top=top)

    def brief(self) -> Table:
        """Each loss's skill, in the order of the first."""
        models = self.table["model"].unique()
        columns: dict[str, Any] = {"model": models}
        notes = [f"Skill against {self.baseline}, over {plural(len(self.scores), 'data set')}."]
        for board in self.each.values():
            own, order = board.brief(), pd.Index(board.table["model"]).get_indexer(models)
            columns |= {
                f"{board.loss}\n{name}": [own.columns[name][row] for row in order] for name in ("skill", "95% range")
            }
            notes += own.notes[1:]
        return Table.of("Benchmark (higher skill is better)", columns, dict.fromkeys(notes))

    def _by_dataset(self) -> Table:
        tables = [board._by_dataset() for board in self.each.values()]
        columns: dict[str, Any] = {"data set": [cell for table in tables for cell in table.columns[table.caption]]}
        columns["metric"] = [table.caption for table in tables for _ in range(len(table))]
        for model in self.table["model"].unique():
            columns[model] = [cell for table in tables for cell in table.columns[model]]
        return Table.of(self.loss, columns, dict.fromkeys(note for table in tables for note in table.notes))


def benchmark(
    results: Mapping[str, Panel] | pd.DataFrame,
    *,
    baseline: str,
    loss: AnyLoss | Sequence[AnyLoss] | None = None,
    groups: Mapping[str, str] | None = None,
    missing: Literal["error", "drop", "impute"] = "error",
    clip: float | None = None,
    across: Literal["auto", "groups", "cases"] = "auto",
    adjust: str = "holm",
    confidence: float = 0.95,
    executor: Executor | None = None,
) -> Benchmark:
    """Rank models over several data sets, with tests that allow for related data sets and for seeds.

    Skill is 1 minus the geometric mean, over the data sets, of a model's loss divided by the baseline's.

    Args:
        results: Panels by name, of any frequencies. Or a table with the columns dataset, model and the loss, and
            optionally group (the data set's source) and seed.
        baseline: The model whose skill is zero.
        loss: For panels, any that `compare` takes, by default "crps". For a table, its column. Lower is better.
            Several, such as `["mase", "wql"]`, are shown side by side.
        groups: Each data set's source, in place of a group column. By default each is its own.
        missing: What to do about missing results: raise an "error", "drop" those data sets for all models, or
            "impute" the baseline's loss.
        clip: The largest factor by which a loss counts as above or below the baseline's. fev uses 100.
        across: "groups" asks who wins on new data sets like these, and needs five groups. "cases" asks who wins on
            these very data sets, from each panel's windows and series. "auto" takes the first that is possible.
        adjust: For the number of pairs: "holm", "bonferroni", "bh", "by" or "none".
        confidence: Of the set of models that tie with the best.
        executor: Shares the work on panels among its workers.

    Returns:
        A row for each model, the best first. Where no test is possible, intervals and `in_confidence_set` are missing.

    Raises:
        InputError: For missing or repeated results, a negative loss, or a zero or infinite one without `clip`.

    Examples:
        >>> board = ge.benchmark({"returns": panel}, baseline="narrow")
        >>> board.table[["model", "mean_rank", "in_confidence_set"]]
            model  mean_rank  in_confidence_set
        0    good        1.0               True
        1  narrow        2.0              False
    """
    if isinstance(loss, Sequence) and not isinstance(loss, str):
        if not loss:
            raise InputError('loss is empty. Name at least one, such as "mase".')
        shared: dict[str, Any] = {"baseline": baseline, "groups": groups, "missing": missing, "clip": clip}
        shared |= {"across": across, "adjust": adjust, "confidence": confidence, "executor": executor}
        boards = [benchmark(results, loss=own, **shared) for own in loss]
        names = [own if isinstance(own, str) else board.loss for own, board in zip(loss, boards, strict=True)]
        if len(set(names)) < len(names):
            raise InputError(f"Two of the losses {listing(names)} have one name. Give each Metric its own title.")
        return SideBySide.of(dict(zip(names, boards, strict=True)))
    require_choice("missing", missing, ("error", "drop", "impute"))
    require_choice("across", across, ("auto", "groups", "cases"))
    as_levels(confidence, "confidence")
    if clip is not None and not (isinstance(clip, Real) and 1 < float(clip) < np.inf):
        raise InputError(f"clip is a factor above 1, such as 100; got {clip!r}.")
    tasks = read_tasks(results, loss, baseline, groups, missing, executor)
    logs, clipped = ratios.log_ratios(tasks, baseline, clip)
    tested_across, evidence = _evidence(tasks, across)
    found = ratios.ratio_tests(tasks, logs, baseline, tested_across)

    scores = ratios.filled(tasks.scores, baseline)
    models, base = scores.columns, scores.columns.get_loc(baseline)
    ranks = scores.rank(axis=1).mean().to_numpy()
    table = pd.DataFrame({"model": list(models), **_skill(found, np.arange(len(models)), base), "mean_rank": ranks})
    table["win_rate"] = (len(models) - ranks) / (len(models) - 1)
    table["in_confidence_set"] = _confidence_set(found, adjust, confidence)
    table = table.sort_values("skill", ascending=False, kind="stable")
    pairs = _pairs(found, scores, table.index.to_numpy(), adjust)
    table = table.reset_index(drop=True)

    notes = (*evidence, *clipped, *tasks.notes)
    summary = (*_summary(table, pairs, tasks, baseline, tested_across, confidence), *evidence[: not tested_across])
    seed_sd = tasks.trainings.groupby(["dataset", "model"]).std().unstack().where(tasks.scores.notna())
    about = tasks.loss, baseline, confidence, clip, tested_across
    panels = {} if isinstance(results, pd.DataFrame) else {str(name): panel for name, panel in results.items()}
    details = pairs, tasks.scores[table["model"]], seed_sd, partial(_outcomes_on, panels, loss or "crps", adjust)
    return Benchmark(table, summary, Style("", 1, tuple(models)), notes, *about, *details, left_out=tasks.notes)


def _evidence(tasks: Tasks, asked: str) -> tuple[str, list[str]]:
    """What the tests can run across, and sentences that say so."""
    count, datasets = tasks.groups.nunique(), tasks.scores.index
    if asked == "cases" and not tasks.chance:
        raise InputError('across="cases" needs panels: a table of scores does not show how windows and series vary.')
    seeded = tasks.trainings.groupby(["dataset", "model"]).size().groupby("model").max().loc[lambda seeds: seeds > 1]
    notes = []
    if len(seeded):
        names = some(f"{model} ({seeds})" for model, seeds in seeded.items())
        notes.append(f"Losses are means over several trainings, and tests allow for how these differ: {names}.")
    if count == len(datasets) > 1:
        notes.append("The data sets are taken as unrelated. If some share a source, say so with groups=.")
    if asked != "cases" and ratios.enough_groups(tasks.groups):
        return "groups", [f"Tested across {count:,} groups of data sets.", *notes]

    few = f"needs {ratios.FEWEST_GROUPS} groups of data sets, and has {count}"
    if count >= ratios.FEWEST_GROUPS:
        few = "needs groups of more even size: one or two hold most of the data sets"
    if asked == "groups" or not tasks.chance:
        more = "" if tasks.chance else " Panels in place of a table can be tested on their own windows and series."
        return "", [f"Untested: a test across data sets {few}.{more}"]
    if short := [dataset for dataset in datasets if tasks.chance[dataset].df.isna().any(axis=None)]:
        return "", [f"Untested: too few windows and series in {some(short)}, or a loss of zero there."]
    beyond = "" if asked == "cases" else f" A claim about other data sets {few}."
    return "cases", [f"Tested on each panel's own windows and series.{beyond}", *notes]


def _skill(found: Ratios, model: Array, baseline: Array | int) -> dict[str, Array]:
    low, high = found.interval()
    logs = {"skill": found.test.estimate, "ci_low": high, "ci_high": low}
    with np.errstate(over="ignore"):
        return {name: 1 - np.exp(values[model, baseline]) for name, values in logs.items()}


def _confidence_set(found: Ratios, adjust: str, confidence: float) -> pd.arrays.BooleanArray:
    """From the adjusted p-values that `pairs` shows against the best."""
    p_values, pairs = found.p_values(), np.triu_indices(len(found.slack), 1)
    p_values[pairs] = p_values.T[pairs] = adjust_p_values(p_values[pairs], method=adjust)
    return in_confidence_set(pd.Series(p_values[:, found.test.estimate[:, 0].argmin()]), confidence)


def _marks(losses: pd.Series, in_set: pd.Series) -> list[Mark]:
    return marks_of(losses, np.where(in_set.fillna(False), TIE, ""))


def _outcomes_on(panels: Mapping[str, Panel], loss: AnyLoss, adjust: Any, dataset: str) -> pd.Series:
    """Each model's against the best on one data set, as `compare` finds it. A table of scores has none."""
    if dataset not in panels or len(panels[dataset].models) < 2:
        return pd.Series(dtype=object)
    return compare(panels[dataset], loss=loss, adjust=adjust).leaderboard.set_index("model")["outcome"]


def _pairs(found: Ratios, scores: pd.DataFrame, order: Array, adjust: str) -> pd.DataFrame:
    first, second = (order[side] for side in np.triu_indices(len(order), 1))
    a, b = scores.to_numpy()[:, first], scores.to_numpy()[:, second]
    names = scores.columns.to_numpy()
    pairs = pd.DataFrame({"model": names[first], "baseline": names[second], **_skill(found, first, second)})
    pairs["win_rate"] = ((a < b) + (a == b) / 2).mean(axis=0)
    pairs["p_value"] = found.p_values()[first, second]
    pairs["p_adjusted"] = adjusted = adjust_p_values(pairs["p_value"], method=adjust)
    pairs["outcome"] = np.select([np.isnan(adjusted), adjusted < ALPHA], [UNTESTED, BETTER], TIE)
    pairs["verdict"] = pairs["outcome"].replace(TIE, "cannot be told apart")
    return pairs


def _summary(
    table: pd.DataFrame, pairs: pd.DataFrame, tasks: Tasks, baseline: str, across: str, confidence: float
) -> list[str]:
    best, closest = next(table.itertuples()), next(pairs.itertuples())
    lead = f"{best.model} leads by {tasks.loss} over {plural(len(tasks.scores), 'data set')}"
    if best.model != baseline:
        lead += f", with skill {percent(best.skill)} against {baseline}"
        lead += f" (95% interval {percent(best.ci_low)} to {percent(best.ci_high)})" if across else ""
    if not across:
        return [lead + "."]
    kept = some(table["model"][table["in_confidence_set"]], 12)
    among = "is" if table["in_confidence_set"].sum() == 1 else "is among:"
    p_value = p_text(closest.p_value)
    if closest.p_adjusted != closest.p_value:
        p_value += f"; allowing for all {len(pairs):,} pairs, {p_text(closest.p_adjusted)}"
    return [
        lead + ".",
        f"Its loss is {percent(closest.skill)} below that of {closest.baseline}, which comes next (95% interval "
        f"{percent(closest.ci_low)} to {percent(closest.ci_high)}, {p_value}).",
        f"With {level_name(confidence)} confidence the best {SCOPES[across]} {among} {kept}.",
    ]
