"""The tuned figures behind the verdicts, each with its reason. The script in brackets is the study in benchmarks/.

Limits on size, memory and what a page shows stay beside the code that they limit.
"""

# Tolerances: gaps this small change few decisions. They are the gap in coverage, the factor on the breaches of a VaR,
# and the factor on their depth. (calibration, uneven)
TOLERANCE, BREACH_TOLERANCE, DEPTH_TOLERANCE = 0.03, 1.5, 1.1
# Rare misses hide how they cluster, so the commoner ones of this interval and this tail bound it. (calibration)
COMMON_LEVEL, COMMON_TAIL = 0.8, 0.1
# With fewer breaches, the t test of their depth raises too many false alarms. (calibration)
FEWEST_BREACHES = 10
# A short run ties with almost anything, so a safer model that ties may add only this share to the loss.
MOST_EXTRA_LOSS = 0.1
# The repairs that cure a fault add under 1% to the loss, so one that adds this much has done harm. (market)
MOST_REPAIR_COST = 0.03

# A test over windows holds its level from this many. The published rule for its degrees of freedom suits a long run,
# and gives a shorter one too few, so those get up to SHORT_RUN_TERMS. (comparison, short_runs)
FEWEST_WINDOWS, LONG_RUN, SHORT_RUN_TERMS = 3, 21, 12
# A test across series holds its level from this many, or from the second if they are unrelated. (short_runs)
FEWEST_SERIES, FEWEST_UNRELATED_SERIES = 8, 4
# With more degrees of freedom over windows than this, the series add little power. (short_runs)
FEW_TERMS = 3
# A window of up to FEW_STEPS shows too little of how series move together, so their past is used. (lasting_gaps)
FEW_STEPS, PAST_STEPS = 8, 48
# Where errors accumulate, one large common shock puts every series on the same side of both models. These margins on
# the variance keep the tests' level then. They apply in full from the third as a correlation. (short_runs)
SERIES_MARGIN, WINDOWS_MARGIN, FULL_MARGIN_FROM = 1.5, 0.15, 0.2
# The jackknife over groups of data sets holds its level from this many, and as many effective ones. (papers)
FEWEST_GROUPS, FEWEST_EFFECTIVE_GROUPS = 5, 3

# Where series differ in size by this factor, the largest would decide a loss that is not scaled. (uneven)
WIDELY_DIFFERENT = 5
# A pegged asset moves less than this in a year, and less than this share of what the livelier assets do. (uneven)
PEG_MOVEMENT, PEG_SHARE = 0.05, 0.1
# Without a history, slow sales can be still for a while by chance. So many outcomes show a constant. (uneven)
STILL_OUTCOMES = 100

# The monitor takes a window with up to this many times the promised misses as no evidence. (monitoring)
TOLERATED = 1.3
# The share of its risk of a false alarm that goes to all series together, which finds most changes first. (monitoring)
POOLED = 0.8
# Series stand in for dates in a repair if there are this many, and their errors move together less than this.
# (tests/recalibration/test_peers.py)
MANY_SERIES, MOST_COMOVEMENT, MOST_COMOVEMENT_OF_RETURNS = 20, 0.15, 0.02
# A covariate leaks if its correlation with one bar exceeds that with its neighbours by this much.
# (tests/backtesting/test_covariates.py)
STANDS_OUT = 0.2


# Later returns have heavier tails than those that a network was fitted to. The DeepAR preset lowers the degrees of
# freedom of its Student-t by this much, before they pass through GluonTS's softplus. (preset)
HEAVIER_TAILS = 0.4
