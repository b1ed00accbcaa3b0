"""Every tuned number of the default estimator, with its reason. No stored format depends on them.

`bench/recipe.py` measures what each part buys.
"""

# --- The screen, which sets aside clients such as those in the wrong unit.
# A mean this many robust standard deviations out is no chance, even among a billion clients.
OUTLIER_DISTANCE = 10.0
# Records this many times as spread as the others' most spread are in another unit.
OUTLIER_SPREAD = 20.0
# With fewer clients, quantiles cannot say what is usual.
SCREEN_FEWEST_CLIENTS = 5
# The screen takes its first scale from this share of the clients, so that a quarter may be wrong.
SOUND_SHARE = 0.7
# A value this many times the quantile below it is too gross to be part of a skewed column's tail.
GROSS = 25.0
# A client with this share of its columns outlying is taken to be wrong in all of them.
WHOLE_CLIENT_SHARE = 1 / 3
# A screened mean is kept if it lies this many of its own standard errors out. Nearer than that,
# one wild record explains it, and shrinking helps.
KEPT_DISTANCE = 2.0

# --- The noise of one record.
# It may follow a power of the group's size, as large groups are often more mixed. The odds against a
# rise are even among this many groups, and longer among fewer, where its error is underestimated.
TREND_GROUPS = 50.0
# However many groups there are, the odds against a rise are no shorter than this.
LEAST_TREND_ODDS = 0.5
# A false rise only shrinks small groups less. A false fall shrinks them too far, so its odds are
# this many times as long.
ODDS_AGAINST_FALL = 3.0
# The trend ends at this quantile of the sizes, so that a few huge groups cannot set it.
TREND_SIZES = 0.98
# A power that is not zero is normal with this spread, about that of the trends seen in real tables.
TREND_PRIOR_STD = 0.5
# A first guess at the noise counts no client for more degrees of freedom than this, as a very large
# client's variance says no more about the others' than a middling one's does.
TYPICAL_DOF = 30
# In a group's interval, the pooled noise counts as so many degrees of freedom beside its own records.
POOLED_DOF = 4.0
# A coded round shrinks only as far as the noise stands this many standard errors above what the
# channel could fake. Chance passes four of them in under one column of ten thousand.
CHANNEL_MARGIN = 4.0

# --- Outcomes that cannot be negative.
# This share of their variance does not follow their level, so that a low level is not held certain.
FLAT_SHARE = 0.15
# A beta or gamma law with a smaller shape has nearly all its mass at the edge.
LEAST_SHAPE = 0.1
# A predicted level stays this share of the mean level away from the edge of the range.
EDGE_MARGIN = 0.1

# --- The law of true means: normal, but for a share of groups that have Cauchy tails.
# The share from which the fit starts, large enough to catch outliers before they set the spread.
FIRST_TAIL_SHARE = 0.05
# So many groups are taken off the tail's count, as normal data give it some by chance. It never has
# fewer than this either, so that a far group or a far new client is not pulled in.
TAIL_GROUPS = 0.5
# A single record counts towards the spread as if it were at most this many standard deviations out.
# It cannot enter the tail, so one wild record would otherwise set the spread.
LONE_DISTANCE = 5.0
# No group counts for more than so many typical ones, so that exact values cannot take over the fit.
MOST_WEIGHT = 100.0
# A client averages over so many values of the spread. More change no estimate in the third digit.
SPREAD_VALUES = 12
# Among this many groups the spread is so well known that a third as many values do.
MANY_GROUPS = 2000

# --- Covariates.
# A covariate that seems idle keeps this share of its coefficients, in case its effect is only weak.
LEAST_COEFFICIENT_SHARE = 0.2

# --- Covariances between columns. `bench/covariance.py` measures what each step buys.
# The evidence is the number of clients, or of their deviations' degrees of freedom if that is smaller.
# With less than this, no covariance beats the columns apart.
LEAST_JOINT_EVIDENCE = 6
# There are as many axes as the root of the evidence. A client's cost grows with the cube of their number.
MOST_AXES = 32
# A column's unit counts this share of the spread beside the noise, so that a noiseless column has one.
UNIT_SPREAD = 0.01
# The noise is known better than the true means are, so it counts this many times in the choice of axes.
NOISE_WEIGHT = 3.0
# With this many clients, true means' correlations go halfway to the noise's, at which columns shrink much
# as they do apart. The pull falls with the cube of the clients, as even a slight one hides a sharp pattern.
FEW_JOINT_CLIENTS = 22.0
# Each column keeps these shares of its spread and of its noise to itself, so that the others are never
# thought to tell it exactly.
BETWEEN_FLOOR, NOISE_FLOOR = 0.005, 0.05
# The noise's floor rises by this many standard errors of what the channel added to the contrasts.
CHANNEL_FLOOR = 3.0
# By chance, each axis promises about this much of what shrinking gains, divided by the evidence.
CHANCE_GAIN = 0.7
# Whatever it promises, the joint estimate has half the weight at this much evidence for each column.
COLUMN_DOUBT = 5.0
# A smaller weight changes no estimate enough to pay for its time and its place in a stored population.
LEAST_JOINT_WEIGHT = 0.02
# Each axis adds this share of a mean's variance, divided by the evidence, to a fully shrunk estimate's.
AXIS_ERROR = 0.5
