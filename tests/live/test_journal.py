import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gluonts_eval as ge
from tests.helpers import assert_same_forecasts
from tests.live.helpers import DATA, files_of, make_run

pytestmark = pytest.mark.usefixtures("few_paths")
STORED = Path(__file__).parent / "journal_v1"


def entries_in(run):
    return json.loads((run / "journal" / "journal.json").read_text())["entries"]


def test_a_forecast_is_kept_once_and_scored_with_the_revised_outcome(tmp_path):
    make_run(tmp_path)
    early = DATA[:304].copy()
    early.iloc[-1] *= 9
    ge.forecast(tmp_path, DATA[:300])
    with pytest.raises(ge.InputError, match=r"No outcome .* is complete yet"):
        ge.load(tmp_path / "journal")
    first, written = ge.forecast(tmp_path, early), files_of(tmp_path / "journal" / "forecasts")
    twice, revised = ge.forecast(tmp_path, early), ge.forecast(tmp_path, DATA[:304])
    pd.testing.assert_frame_equal(twice.table, first.table)
    assert ["data has changed" in each.notes[-1] for each in (twice, revised)] == [False, True]
    assert not revised.table.equals(first.table)
    assert files_of(tmp_path / "journal" / "forecasts") == written

    ge.forecast(tmp_path, DATA[:312])
    panel = ge.load(tmp_path / "journal")
    assert np.array_equal(panel.select(items="a").observed.ravel(), DATA["a"][300:308])
    assert panel.about.excluded == {"the outcome is not complete yet": 2}
    same_windows = ge.load(tmp_path).cases.loc[panel.cases.index]
    assert np.allclose(panel.cases["scale"], same_windows["scale"], rtol=0.05)


def test_only_a_forecast_ahead_of_the_clock_and_the_data_is_live(tmp_path, set_clock):
    make_run(tmp_path)

    def at(stop, minutes):
        set_clock(DATA.index[stop] + pd.Timedelta(minutes=minutes))
        return ge.forecast(tmp_path, DATA[:stop], replay=True)

    on_time, late = at(300, 5), at(304, 125)
    assert (on_time.live, on_time.notes, late.live) == (True, (), False)
    assert "Stale data: it ends with 2024-01-13 15:00, 2 bars ago" in late.notes[0]
    assert not at(300, 600).live
    assert at(312, 5).live
    # A clock that was set back does not help once the run has seen the outcome.
    assert not at(308, 5).live
    panel = ge.load(tmp_path / "journal")
    assert panel.select(items="a").cases["timing"].tolist() == ["live", "replay", "replay"]
    assert "4 of its 6 forecasts are replays" in repr(panel)
    assert len(ge.score(panel, by="timing").table) == 2


def test_a_bar_that_has_not_closed_is_neither_history_nor_outcome(tmp_path, set_clock):
    unfinished = DATA[:301].copy()
    unfinished.iloc[-1] = 0
    make_run(tmp_path, data=unfinished)
    set_clock(DATA.index[300] + pd.Timedelta(minutes=5))
    outlook = ge.forecast(tmp_path, unfinished)
    assert (outlook.origin, outlook.live) == (pd.Period(DATA.index[300], "h"), True)
    assert "has not closed" in outlook.notes[0]
    set_clock(DATA.index[303] + pd.Timedelta(minutes=5))
    ge.forecast(tmp_path, DATA[:304])
    with pytest.raises(ge.InputError, match="complete yet"):
        ge.load(tmp_path / "journal")


@pytest.mark.slow
def test_a_crash_at_any_write_loses_and_doubles_nothing(tmp_path, monkeypatch):
    def finish(run):
        for stop in (304, 310):
            ge.forecast(run, DATA[:stop])
        return ge.load(run / "journal")

    make_run(tmp_path / "start")
    ge.forecast(tmp_path / "start", DATA[:300])
    expected, rename = finish(shutil.copytree(tmp_path / "start", tmp_path / "whole")), Path.replace
    for fatal in itertools.count():
        run, count = shutil.copytree(tmp_path / "start", tmp_path / str(fatal)), itertools.count()

        def replace(source, target, fatal=fatal, count=count):
            if next(count) >= fatal:
                raise KeyboardInterrupt
            return rename(source, target)

        try:
            with monkeypatch.context() as patch:
                patch.setattr(Path, "replace", replace)
                ge.forecast(run, DATA[:304])
            break
        except KeyboardInterrupt:
            assert_same_forecasts(finish(run), expected)
            assert len(entries_in(run)) == 3
    assert fatal > 5


def test_a_later_model_or_asset_hides_no_earlier_forecast(tmp_path):
    make_run(tmp_path, data=DATA[:300][["a"]])
    ge.forecast(tmp_path, DATA[:300][["a"]])
    ge.forecast(tmp_path, DATA[:300])
    make_run(tmp_path, {"ewma": ge.models.Ewma(4), "new": ge.models.Bootstrap(4)})
    for stop in (304, 308):
        ge.forecast(tmp_path, DATA[:stop])
    assert [entry["items"] for entry in entries_in(tmp_path)[:2]] == [["a"], ["b"]]
    panel, both = ge.load(tmp_path / "journal"), ge.load(tmp_path / "journal", models=["ewma", "new"])
    assert (panel.models, len(panel), list(panel.failures), len(both)) == (("ewma",), 4, ["new"], 2)
    assert both.about.excluded["not forecast by all of these models"] == 2


def test_an_old_download_of_other_values_is_refused(tmp_path):
    make_run(tmp_path)
    with pytest.raises(ge.InputError, match="differs from what"):
        ge.forecast(tmp_path, 2 * DATA[:290])


def test_the_stored_journal_opens_and_every_verb_reads_it(tmp_path):
    """`journal_v1` holds a window of DATA at every eighth step from 360 on. It is never made again."""
    panel = ge.load(STORED)
    assert (panel.models, panel.items, panel.windows) == (("ewma", "bootstrap"), ("a", "b"), 4)
    assert np.allclose(panel.select(items="b").observed, DATA["b"].to_numpy()[360:392].reshape(4, 8)[:, :4])
    assert panel.cases["timing"].value_counts().to_dict() == {"live": 6, "replay": 2}
    assert ge.score(panel).table["crps"].tolist() == pytest.approx([0.007634715, 0.007201012])
    assert ge.evaluate(panel, baseline="ewma").comparison is not None
    panel.save(tmp_path / "copy")
    assert_same_forecasts(ge.load(tmp_path / "copy"), panel)


@pytest.mark.parametrize(
    ("old", "new", "message"), [(b'"version": 1', b'"version": 9', "newer"), (b"{", b"", "damaged")]
)
def test_an_index_that_cannot_be_rebuilt_is_refused(old, new, message, tmp_path):
    path = shutil.copytree(STORED, tmp_path / "journal") / "journal.json"
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(ge.InputError, match=message):
        ge.load(tmp_path / "journal")
