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


def baselines():
    """On the schedule that the command chooses for each: steps, windows, and windows between fits."""
    markets = {
        "Five assets, hourly": (ge.read_prices(os.environ["MARKET_DATA"], quiet=True), 24, 466, 117),
        "Bundled, hourly": (ge.datasets.btc_hourly(), 24, 536, 134),
        "Bundled, daily": (ge.datasets.crypto_daily(), 7, 156, 39),
    }
    for market, (prices, steps, windows, refit) in markets.items():
        models = {
            "har": ge.models.Har(steps),
            "garch-seasonal": ge.models.Garch(steps, seasonal=True),
            "garch": ge.models.Garch(steps),
            "ewma": ge.models.Ewma(steps),
        }
        schedule = {"prediction_length": steps, "windows": windows, "refit_every": refit}
        panel = ge.backtest(models, ge.log_returns(prices), **schedule, progress=False)
        scores = ge.score(panel).table.set_index("model")["crps_fair"]
        tests = ge.compare(panel, baseline="har").table.set_index("model")["p_value"]
        risk = ge.risk(panel.total(), levels=[0.99]).table.set_index("model")
        held = {
            title: ge.coverage(part, levels=[level], by=None).table.set_index("model")["coverage"]
            for title, part, level in (("50%", panel, 0.5), ("90%", panel, 0.9), ("90% of the sum", panel.total(), 0.9))
        }
        for name in models:
            yield {
                "Data": market,
                "Model": name,
                "Fair CRPS (bps)": f"{1e4 * scores[name]:.2f}",
                "p against har": "" if name == "har" else f"{tests[name]:.4f}".replace("0.0000", "<0.0001"),
                **{f"Coverage, {title}": share(coverage[name]) for title, coverage in held.items()},
                "99% VaR of the sum: breaches / expected": f"{risk.breaches[name]} / {risk.expected[name]:.1f}",
            }


def run():
    if "MARKET_DATA" not in os.environ:
        print("market: skipped, because MARKET_DATA is not set")
        return
    yield "baselines", markdown(list(baselines()))
    model = ge.models.DeepAR(STEPS, drift=True, context_length=168, hidden_size=64, lags_seq=None, epochs=10)
    returns = ge.log_returns(ge.read_prices(os.environ["MARKET_DATA"], quiet=True))
    schedule = {"prediction_length": STEPS, "windows": 120, "stride": 24, "num_samples": 300}
    raw = ge.backtest({"deepar-long": model}, returns, **schedule, progress=False)
    repaired = {method: ge.recalibrate(raw, method=method) for method in ("temperature", "isotonic")}
    yield "market-repair", markdown(list(rows(ge.Panel.combine(raw=raw, **repaired), "raw")))
