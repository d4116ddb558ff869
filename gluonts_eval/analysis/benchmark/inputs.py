"""What a benchmark ranks: each model's loss on each data set, read from panels or from a table of scores."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gluonts_eval.analysis.compare.verb import losses_of, mean_losses, measure_losses
from gluonts_eval.engine.scope import Scope, exclusion_notes
from gluonts_eval.engine.streaming import Plan, Sums, run
from gluonts_eval.errors import InputError, name_some, prefixed, require_choice
from gluonts_eval.metrics.builtin import REGISTRY
from gluonts_eval.metrics.loss import AnyLoss, choose_loss
from gluonts_eval.panel import Panel
from gluonts_eval.present.formats import listing, plural, some

KEYS = ["dataset", "model", "seed"]


class Chance(NamedTuple):
    """What a panel's own windows and series leave unsure. `error` and `df` are of each pair's log ratio of losses."""

    error: pd.DataFrame
    df: pd.DataFrame
    noise: pd.Series
    """The share of each model's loss that may come from drawing few samples."""


@dataclass(frozen=True)
class Tasks:
    """Sorted by name throughout, so that the order of the input changes nothing."""

    loss: str
    trainings: pd.Series
    """The loss by dataset, model and seed."""
    scores: pd.DataFrame
    """Its mean over seeds (dataset, model)."""
    groups: pd.Series
    chance: Mapping[str, Chance]
    """By dataset. Empty for a table."""
    notes: tuple[str, ...]


def read_tasks(
    results: Any,
    loss: AnyLoss | None,
    baseline: str,
    groups: Mapping[str, str] | None,
    missing: str,
    executor: Executor | None,
) -> Tasks:
    chance: dict[str, Chance] = {}
    notes: list[str] = []
    if isinstance(results, pd.DataFrame):
        name, rows = _from_table(results, loss)
    elif isinstance(results, Mapping) and results and all(isinstance(each, Panel) for each in results.values()):
        name, rows, chance, notes = _from_panels(results, "crps" if loss is None else loss, executor)
    else:
        raise InputError(
            'benchmark takes panels by name, as in {"m4": panel, "fx": other}, or a DataFrame with the columns '
            f"dataset, model and the loss. It got {type(results).__name__}."
        )
    trainings = rows.set_index(KEYS)["loss"].sort_index()
    each = trainings.groupby(["dataset", "model"])
    # Identical trainings must tie exactly with a single one, and a failed training must not pass unseen.
    means = each.mean().where(each.min() != each.max(), each.min())
    scores = means.where(each.count() == each.size()).unstack()
    require_choice("baseline", baseline, scores.columns)
    if scores.shape[1] < 2:
        raise InputError(f'There is only "{baseline}". A benchmark needs two models.')
    sources = _groups(rows, groups)
    scores, said = _complete(scores, baseline, missing)
    return Tasks(name, trainings, scores, sources[scores.index], chance, (*said, *notes))


def name_cells(where: pd.DataFrame) -> str:
    return name_some(f'"{model}" on {dataset}' for dataset, model in where.stack().loc[lambda found: found].index)


def _from_table(table: pd.DataFrame, loss: Any) -> tuple[str, pd.DataFrame]:
    others = [column for column in table.columns if column not in (*KEYS, "group")]
    if not {"dataset", "model"} <= set(table.columns) or not others or table.empty or not table.columns.is_unique:
        raise InputError(
            "The table needs a row for each result, and one column each for dataset, model and the loss. It has "
            f"{plural(len(table), 'row')} and the columns {name_some(table.columns, 10)}. Rename them, or melt() it."
        )
    if loss is None and len(others) > 1:
        raise InputError(f"Say which column holds the loss, with loss=. The table has {name_some(others, 10)}.")
    loss = others[0] if loss is None else loss
    require_choice("loss", loss, others)
    table = table.reset_index(drop=True)
    names = table[[column for column in ("dataset", "model", "group") if column in table]]
    if (blank := names.isna()).any(axis=None):
        raise InputError(f"{plural(blank.any(axis=1).sum(), 'row')} without a {blank.any().idxmax()}. Fill that in.")
    rows = names.astype(str).assign(seed=table["seed"].astype(str) if "seed" in table else "")
    rows["loss"] = pd.to_numeric(table[loss], errors="coerce").astype(float)
    if (text := rows["loss"].isna() & table[loss].notna()).any():
        raise InputError(
            f'Column "{loss}" holds {table[loss][text].iloc[0]!r}, which is not a number. Make missing results NaN.'
        )
    if (repeated := rows.duplicated(KEYS)).any():
        dataset, model = rows.loc[repeated, ["dataset", "model"]].iloc[0]
        raise InputError(
            f'"{model}" has several rows for {dataset} ({plural(repeated.sum(), "repeat")} in all). Tell trainings '
            "apart in a column named seed, and tasks by their dataset."
        )
    return str(REGISTRY[loss] if loss in ("mase", "wql", "crps", "msis") else loss), rows


def _from_panels(
    panels: Mapping[Any, Panel], loss: AnyLoss, executor: Executor | None
) -> tuple[str, pd.DataFrame, dict[str, Chance], list[str]]:
    rows, chance, notes = [], {}, []
    used: dict[str, list[str]] = {}
    for dataset in sorted(panels, key=str):
        with prefixed(f"{dataset}: "):
            name, losses, chance[str(dataset)], said = _from_panel(panels[dataset], loss, executor)
        rows += [(str(dataset), *row) for row in losses]
        notes += [f"{dataset}: {note}" for note in said]
        used.setdefault(name, []).append(str(dataset))
    if len(used) > 1:
        each = listing(f"{name} for {some(datasets)}" for name, datasets in used.items())
        notes.append(f"As in compare(), the loss suits each panel: {each}.")
    return "loss" if len(used) > 1 else name, pd.DataFrame(rows, columns=[*KEYS, "loss"]), chance, notes


def _from_panel(
    panel: Panel, asked: AnyLoss, executor: Executor | None
) -> tuple[str, list[tuple[str, str, float]], Chance, list[str]]:
    """The losses that `compare` finds, and its variance for their ratios in place of their differences."""
    scope, models = Scope(panel), sorted(panel.models)
    loss = choose_loss(panel, asked, None)
    measure = partial(measure_losses, models=models, loss=loss, pairs=[(0, 0)], by_step=False)
    request = Sums(measure, [scope.grouping()])
    tally = run(panel, Plan([request], lambda tallies: tallies[0]), executor)
    losses = losses_of(tally, models, loss)
    means = losses.means[0]

    each = np.transpose([mean_losses(own, loss)[0] for own in tally.trainings or [tally]])
    rows = [(model, str(seed), each[k, seed]) for k, model in enumerate(models) for seed in range(panel.seeds[model])]

    first, second = np.triu_indices(len(models), 1)
    error, df = np.zeros((len(models),) * 2), np.full((len(models),) * 2, np.inf)
    if len(first):
        relative = losses.sums / np.where(means > 0, means, np.nan)
        a, b = relative[:, first], relative[:, second]
        better = np.array(models)[np.where(means[first] <= means[second], first, second)].tolist()
        test = tally.infer(a - b, better, losses.weights, a + b)
        error[first, second] = error[second, first] = test.error[0]
        df[first, second] = df[second, first] = test.df[0]
    noise = pd.Series(np.broadcast_to(losses.noise, losses.means.shape)[0], models)
    chance = Chance(pd.DataFrame(error, models, models), pd.DataFrame(df, models, models), noise)

    notes = exclusion_notes(panel, tally, f"have no {loss.name}")

    return loss.name, rows, chance, notes


def _groups(rows: pd.DataFrame, given: Mapping[str, str] | None) -> pd.Series:
    datasets = pd.Index(rows["dataset"].unique())
    if given is not None:
        named = pd.Series({str(dataset): str(group) for dataset, group in dict(given).items()}, dtype=object)
        if len(lacking := datasets.difference(named.index)):
            raise InputError(f"groups= gives no source for {name_some(lacking)}. Name one for every data set.")
        return named
    if "group" not in rows:
        return datasets.to_series()
    sources = rows.groupby("dataset")["group"]
    if (torn := sources.nunique() > 1).any():
        raise InputError(f"{name_some(torn.index[torn])} stands in several groups. Give each data set one source.")
    return sources.first()


def _complete(scores: pd.DataFrame, baseline: str, missing: str) -> tuple[pd.DataFrame, list[str]]:
    """Without the data sets that `missing` drops. Results to impute stay NaN."""
    absent = scores.isna()
    if not absent.any(axis=None):
        return scores, []
    count, gaps = int(absent.to_numpy().sum()), absent.any(axis=1)
    if missing == "error":
        raise InputError(
            f"Missing {count:,} of {scores.size:,} results: {name_cells(absent)}. Add them, leave those models out, or "
            'choose missing="drop" (those data sets, for all models) or missing="impute" (with the baseline\'s loss).'
        )
    if missing == "drop":
        if gaps.all():
            raise InputError(f"No data set has a result for every model. Missing: {name_cells(absent)}.")
        return scores[~gaps], [
            f"Dropped {plural(gaps.sum(), 'data set')} with missing results: {some(gaps.index[gaps])}."
        ]
    if absent[baseline].any():
        raise InputError(f'The baseline is itself missing: {name_cells(absent[[baseline]])}. Use missing="drop".')
    whose = some(f"{model} ({lost})" for model, lost in absent.sum().items() if lost)
    return scores, [f"The baseline's loss stands in for {plural(count, 'missing result')}: {whose}."]
