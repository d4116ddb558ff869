"""`crps_samples` against properscoring, scoringrules and a bare sort."""

from functools import partial

import numba  # noqa: F401  (properscoring is only fast with it)
import numpy as np
import properscoring
import scoringrules

from benchmarks.tools import fastest, markdown
from gluonts_eval.stats import crps_samples
from gluonts_eval.stats.kernel import scan

CELLS = 96_000


def run():
    rng, rows = np.random.default_rng(0), []
    for size in (100, 500):
        y, x = rng.standard_normal(CELLS, np.float32), rng.standard_normal((CELLS, size), np.float32)
        others = {
            (estimator, backend): partial(scoringrules.crps_ensemble, y, x, estimator=estimator, backend=backend)
            for estimator in ("qd", "pwm")
            for backend in ("numpy", "numba")
        }
        rivals = {
            "ours": partial(crps_samples, y, x),
            "one thread": partial(scan, y.astype(float), x, threads=1),
            "properscoring": partial(properscoring.crps_ensemble, y, x),
            "sort": partial(np.sort, x),
        }
        np.testing.assert_allclose(rivals["ours"](), rivals["properscoring"](), rtol=1e-4)
        best = fastest(rivals | others)
        for label, name in (("default", "ours"), ("1", "one thread")):
            rows.append(
                {
                    "Samples": size,
                    "Threads": label,
                    "Time": f"{1000 * best[name]:.0f} ms",
                    "Speed against properscoring with numba": f"{best['properscoring'] / best[name]:.1f}x",
                    "Against scoringrules' best": f"{min(best[other] for other in others) / best[name]:.1f}x",
                    "Time over `np.sort` alone": f"{best[name] / best['sort']:.2f}",
                }
            )
    yield "kernel", markdown(rows)
