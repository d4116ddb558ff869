"""The page: the answer first, and then the evidence."""

import jinja2

from gluonts_eval.checks.status import in_words
from gluonts_eval.panel import Panel
from gluonts_eval.panel.periods import label, step_name
from gluonts_eval.present.formats import capital, listing, plural
from gluonts_eval.reporting import explorer, figures, record, scripts, tables
from gluonts_eval.reporting.charts import Chart
from gluonts_eval.reporting.sections import Views, questions, sections
from gluonts_eval.verdicts.evaluate import Evaluation

MOST_MODELS = 40


def render(result: Evaluation, title: str, data_file: str) -> str:
    views, returns = _views(result), result.panel.about.is_return
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    chosen = next(iter(views))
    worst = views[chosen].fans.worst.query("model == @chosen")
    # The template adds to this list as it lays the charts out.
    drawn: list[Chart] = []
    return environment.get_template("report.jinja").render(
        title=title,
        subtitle=_subtitle(result.panel),
        result=result,
        returns=returns,
        loss=tables.losses(result)[0],
        scorecard=tables.scorecard(result, questions(result)),
        models=list(views),
        more_models=result.verdicts["model"].nunique() - len(views),
        sections=sections(result, views),
        worst=[explorer.worst_forecast(views[chosen], miss) for miss in worst[:1].itertuples()],
        left_out=explorer.left_out(views[chosen]),
        repeat=record.how_to_repeat(result),
        facts=record.facts(result),
        model_table=tables.models(result),
        data_file=data_file,
        drawn=drawn,
        in_words=in_words,
        capital=capital,
        as_svg=figures.as_svg,
        scripts=scripts.scripts(),
        data=lambda: scripts.packed_data(drawn, *explorer.forecasts(views)),
    )


def _views(result: Evaluation) -> Views:
    """Each model with the evaluation that holds its evidence: the recommended one, and then the most accurate."""
    homes = {model: view for view in (result.repaired, result) if view for model in view.panel.models}
    order = dict.fromkeys([result.recommendation.model, *tables.losses(result)[2].index, *homes])
    return {model: homes[model] for model in [model for model in order if model in homes][:MOST_MODELS]}


def _subtitle(panel: Panel) -> str:
    origins, series = panel.origins, listing(panel.items) if len(panel.items) <= 6 else f"{len(panel.items):,} series"
    starts = label(origins[0]) if len(origins) == 1 else f"from {label(origins[0])} to {label(origins[-1])}"
    most = "" if len(panel) == panel.windows * len(panel.items) else "up to "
    return (
        f"{'Log returns of ' if panel.about.is_return else ''}{series}. Tested on {most}"
        f"{plural(panel.windows, 'window')} a series, each of {plural(panel.about.steps[-1], 'step')} of "
        f"{step_name(origins.freq)}, starting {starts}."
    )
