"""Every tuned number of the default estimator, with its reason. No stored format depends on them."""

# --- The screen, which sets aside clients such as one in the wrong unit.
# A mean this many robust standard deviations out is no chance, even among a billion clients.
OUTLIER_DISTANCE = 10.0
# Records this many times as spread as the others' most spread are in another unit.
OUTLIER_SPREAD = 20.0
# With fewer clients, quantiles cannot say what is usual.
SCREEN_FEWEST_CLIENTS = 5
# A value this many times the 90th percentile is too gross to count as part of a skewed column's tail.
GROSS = 25.0
# A client with this share of its columns outlying is taken to be wrong in all of them.
WHOLE_CLIENT_SHARE = 1 / 3

# --- Noise that follows a power of the group's size.
# The prior on that power is zero at these odds, so that a chance trend is not followed.
ODDS_OF_NO_TREND = 8.0
# Otherwise it is normal with this spread, about that of the trends seen in real tables.
TREND_PRIOR_STD = 0.35

# --- Few clients.
# James and Stein's factor fades for a mean this many times more variable than a typical one.
FADE = 4.0

# --- Covariances between columns.
# Past this many columns, full matrices cost too much time.
MOST_JOINT_COLUMNS = 32
# Pseudo-observations, for each column, that pull the noise's correlations towards none, and the
# clients' correlations towards the noise's. At that target, columns shrink much as they do apart.
NOISE_PULL = 3.0
BETWEEN_PULL = 2.0


def fewest_joint_clients(columns: int) -> int:
    """With fewer clients, a covariance matrix is too noisy to beat the columns apart."""
    return 2 * columns + 4
