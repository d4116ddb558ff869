"""One model's draws for the next window, from the fit that the run's schedule gives that window."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from gluonts_eval.backtesting import workers
from gluonts_eval.backtesting.schedule import Schedule
from gluonts_eval.errors import InputError
from gluonts_eval.live.window import NextWindow
from gluonts_eval.models.prediction import PoolPredictor, lean
from gluonts_eval.models.randomness import derive_seed
from gluonts_eval.panel.forecasts import Forecasts, InMemory
from gluonts_eval.panel.pooling import POOL
from gluonts_eval.panel.provenance import Record
from gluonts_eval.present.formats import label
from gluonts_eval.recalibration import Calibrator
from gluonts_eval.stats.arrays import Array
from gluonts_eval.store.manifest import Manifest

BATCH = 2000


@dataclass(frozen=True, eq=False)
class Sampler:
    job: workers.Job
    window: NextWindow
    fits: Array
    """The fit that serves each case."""
    predictors: dict[int, Any]
    record: Record

    @classmethod
    def of(
        cls, name: str, model: Any, folder: Path, manifest: Manifest, run: Schedule, window: NextWindow
    ) -> "Sampler":
        """A fit that is due is trained and stored, so that the backtest finds it there later."""
        stored, settings = manifest["models"][name], manifest["backtest"]["settings"]
        options: dict[str, Any] = {field.name: settings.get(field.name) for field in fields(workers.Job)}
        options |= {"name": name, "number": stored["number"], "horizon": run.horizon, "folder": folder}
        options["edition"] = len(manifest["backtest"]["editions"]) - 1
        options["num_samples"] = max(BATCH, settings["num_samples"])
        job = workers.Job(**options)
        fits, lead_time = fits_for(run, window), getattr(model, "lead_time", 0)
        predictors = dict.fromkeys(fits.tolist(), model)
        for fit in predictors if workers.is_estimator(model) else ():
            predictors[fit], _ = workers.fit_model(job, fit, model, run.training_data(fit, lead_time))
        cutoffs = [label(run.cutoff(fit, lead_time)) for fit in predictors]
        return cls(job, window, fits, predictors, Record(description=stored["description"], cutoffs=cutoffs))

    @classmethod
    def pooling(cls, members: Sequence["Sampler"], record: Record) -> "Sampler":
        first = members[0]
        predictors = {fit: PoolPredictor([member.predictors[fit] for member in members]) for fit in first.predictors}
        job = replace(first.job, name=POOL, num_samples=len(members) * first.job.num_samples)
        return cls(job, first.window, first.fits, predictors, record | Record(cutoffs=first.record["cutoffs"]))

    def repaired(self, calibrator: Calibrator) -> "Sampler":
        return replace(self, predictors={fit: calibrator.wrap(lean(own)) for fit, own in self.predictors.items()})

    def draw(self, batch: int, rows: Array | None = None) -> Forecasts:
        """For some rows of the window's cases. Each batch has its own seed, and is repaired on its own."""
        cases = self.window.cases
        rows = np.arange(len(cases)) if rows is None else rows
        # A multivariate series is forecast whole.
        whole = np.flatnonzero(cases["series"].isin(cases["series"].iloc[rows]))
        job, pieces, order = replace(self.job, seed=derive_seed(self.job.seed, "next", batch)), [], []
        for fit in np.unique(self.fits[whole]).tolist():
            order.append(whole[self.fits[whole] == fit])
            pieces.append(
                workers.forecast_cases(job, self.predictors[fit], self.window.known, cases.take(order[-1]))[0]
            )
        values = np.concatenate([piece.source.read() for piece in pieces])[np.argsort(np.concatenate(order))]
        notes = tuple(dict.fromkeys(note for piece in pieces for note in piece.notes))
        return Forecasts(pieces[0].form, InMemory(values[np.searchsorted(whole, rows)]), notes, record=self.record)


def fits_for(run: Schedule, window: NextWindow) -> Array:
    """The latest fit whose training data ends before each case's origin."""
    fits = []
    for name, origin in window.cases[["series", "origin"]].to_numpy():
        number = (origin.ordinal - run.first_origins[name]) // (run.stride * run.freq.n)
        if number < 0:
            raise InputError(
                f'This data of "{name}" ends before {label(origin)}, and the run\'s models were trained on later '
                "values. Give newer data."
            )
        fit = number // run.refit_every if run.refit_every else 0
        fits.append(~fit if name in run.early else fit)
    return np.array(fits)
