"""`help()` is enough: every public function names its parameters, result and errors, and has an example that runs."""

import inspect
import re

import pytest

import gluonts_eval as ge

MODULES = (ge, ge.stats, ge.models, ge.ev, ge.datasets)
PUBLIC = {f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__}
RESULTS = (
    ge.Scores,
    ge.Coverage,
    ge.Pit,
    ge.Comparison,
    ge.Direction,
    ge.Risk,
    ge.Monitor,
    ge.Worst,
    ge.Evaluation,
    ge.Benchmark,
)
# These serve the verbs, and docs/reference.md does not list them.
INTERNAL = {"Panel.chunks", "Panel.take", "Panel.column", "Panel.each_training"}
INTERNAL |= {"Panel.rows_by", "Panel.changed", "Panel.without", "Panel.fan", "Panel.described"}


def methods(*classes):
    found = (getattr(cls, name) for cls in classes for name in vars(cls) if not name.startswith("_"))
    return [
        method
        for method in found
        if inspect.isroutine(method) and callable(method) and method.__qualname__ not in INTERNAL
    ]


FUNCTIONS = [thing for thing in PUBLIC.values() if inspect.isfunction(thing)] + methods(
    ge.Panel, ge.Calibrator, ge.Metric
)
MADE_FOR_USERS = (*RESULTS, ge.Panel, ge.Calibrator, ge.InputError, ge.stats.TestResult)
CLASSES = [thing for thing in PUBLIC.values() if inspect.isclass(thing) and thing not in MADE_FOR_USERS]


def parameters(thing):
    signature = inspect.signature(thing.__init__ if inspect.isclass(thing) else thing)
    return [name for name in signature.parameters if name != "self"]


@pytest.mark.parametrize("thing", FUNCTIONS + CLASSES, ids=lambda thing: thing.__qualname__)
def test_a_public_function_is_described_in_full(thing):
    text = inspect.getdoc(thing)
    assert [name for name in parameters(thing) if not re.search(rf"^ +\**{name}:", text, re.MULTILINE)] == []
    assert ">>>" in text
    if inspect.isroutine(thing):
        assert "Returns:" in text or inspect.signature(thing).return_annotation is None
        assert "Raises:" in text or not re.search(r"\braise |require_", inspect.getsource(thing))


@pytest.mark.parametrize("method", methods(*RESULTS), ids=lambda method: method.__qualname__)
def test_a_results_method_mentions_its_parameters(method):
    text = inspect.getdoc(method)
    assert text
    assert [name for name in parameters(method) if f"`{name}`" not in text] == []
