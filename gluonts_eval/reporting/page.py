"""The page: the answer first, and then the evidence."""

import html
import re

import jinja2

from gluonts_eval.present.chart import Chart
from gluonts_eval.present.charts.forecast import fan_chart
from gluonts_eval.present.drawing import as_svg
from gluonts_eval.present.html import table_html
from gluonts_eval.reporting import descriptions, explorer, record, scripts
from gluonts_eval.reporting.sections import sections
from gluonts_eval.reporting.views import views_of
from gluonts_eval.verdicts.evaluation import Evaluation


def render(result: Evaluation, title: str, data_file: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["with_dates"] = _with_dates
    views = views_of(result)
    first = views[0].result.panel.select(models=views[0].model)
    # Without JavaScript, this stands in for the explorer.
    worst = [fan_chart(first.fan(row), views[0].result.style) for row in views[0].worst_misses().index[:1]]
    # The template adds to this list as it lays the charts out.
    drawn: list[Chart] = []
    return environment.get_template("report.jinja").render(
        title=title,
        result=result,
        models=[view.model for view in views],
        model_lines=descriptions.model_lines(result),
        sections=sections(result, views),
        worst=worst,
        repeat=record.how_to_repeat(result),
        facts=record.facts(result),
        settings=descriptions.settings(result),
        data_file=data_file,
        drawn=drawn,
        table_html=table_html,
        as_svg=as_svg,
        scripts=scripts.scripts(),
        data=lambda: scripts.packed_data(drawn, explorer.forecasts(result, views)),
    )


def _with_dates(text: str) -> str:
    """As HTML, in which no date is broken over two lines."""
    return re.sub(r"\d{4}-\d\d(-\d\d)?( \d\d:\d\d)?", r"<time>\g<0></time>", html.escape(text))
