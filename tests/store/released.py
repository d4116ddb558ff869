"""The prices that `command_v2` was made from, by version 0.2.0 of the command. That folder is never made again.

    gluonts-eval backtest prices.csv --out command_v2 --models deepar,har --epochs 1 --horizon 4 --stride 4
        --windows 30 --refit-every 0 --samples 20
    gluonts-eval forecast command_v2 prices.csv --hold a=1000 --recalibrate temperature

The backtest had the first 400 prices. The forecast was made with 404, 408 and 412, each just after the last bar closed.
"""

import numpy as np

from tests.helpers import ROOT, returns

FOLDER = ROOT / "tests" / "store" / "command_v2"


def prices():
    return (100 * np.exp(returns(700).cumsum())).round(4)
