"""The models on five assets' hourly prices. Set MARKET_DATA to the file that docs/benchmarks.md describes."""

import os

import gluonts_eval as ge
from benchmarks.tools import markdown, share

STEPS = 24


def rows(panel, baseline):
    result, sums = ge.evaluate(panel, baseline=baseline), panel.total()
    steps, total = (ge.coverage(p, levels=[0.9], by=None).table.set_index("model")["coverage"] for p in (panel, sums))
    tests = ge.compare(panel, baseline=baseline).table.set_index("model")["p_value"]
    verdicts = result.verdicts.set_index(["model", "question"])["verdict"]
    for row, risk in zip(
        result.scores.table.itertuples(), ge.risk(sums, levels=[0.99]).table.itertuples(), strict=True
    ):
        yield {
            "Model": row.model,
            "Fair CRPS (bps)": f"{1e4 * row.crps_fair:.2f}",
            f"p against {baseline}": f"{tests[row.model]:.3f}" if row.model in tests else "",
            "90% coverage, hourly": share(steps[row.model]),
            "24-hour sum": share(total[row.model]),
            "Headline on the sum": verdicts[row.model, "intervals of the sum"],
            f"99% VaR breaches of the sum ({risk.expected:.1f} expected)": risk.breaches,
        }


def run():
    if "MARKET_DATA" not in os.environ:
        print("market: skipped, because MARKET_DATA is not set")
        return
    models = {
        "ewma": ge.models.Ewma(STEPS),
        "bootstrap": ge.models.Bootstrap(STEPS),
        "garch": ge.models.Garch(STEPS),
        "garch-seasonal": ge.models.Garch(STEPS, seasonal=True),
        "deepar": ge.models.DeepAR(STEPS),
        "deepar-long": ge.models.DeepAR(STEPS, context_length=168, hidden_size=64, lags_seq=None, epochs=10),
    }
    returns = ge.log_returns(ge.read_prices(os.environ["MARKET_DATA"], quiet=True))
    panel = ge.backtest(
        models, returns, prediction_length=STEPS, windows=120, stride=24, num_samples=300, progress=False
    )
    yield "market", markdown(list(rows(panel, "garch")))
    raw = panel.select(models="deepar-long")
    repaired = {method: ge.recalibrate(raw, method=method) for method in ("temperature", "isotonic")}
    yield "market-repair", markdown(list(rows(ge.Panel.combine(raw=raw, **repaired), "raw")))
