import gluonts_eval as ge
from tests.helpers import returns

DATA = returns(400)


def make_run(folder, models=None, data=DATA[:300], **options):
    settings = {"prediction_length": 4, "windows": 5, "stride": 4, "num_samples": 50, "progress": False}
    return ge.backtest(models or {"ewma": ge.models.Ewma(4)}, data, out=folder, **settings | options)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
