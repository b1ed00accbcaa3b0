"""The estimators of Zhou and Diggavi, as pure functions of arrays.

User i's true mean is N(mu, population_var I), and x_i, the mean of its samples, is N(true mean,
noise_var I). So `noise_var` is the paper's sigma_o**2 / n, and `population_var` its sigma**2.
`x` has a row for each user, or is a vector if there is one coordinate. Estimates have its shape.

`positive_part=True` never shrinks past the target, which only lowers the regret. False gives the
rule as printed. A rule with too few users or coordinates for one of its terms leaves that term out.
An argument of the wrong type raises TypeError.
"""

import numpy as np
from numpy.typing import ArrayLike

from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats

__all__ = [
    "bayes",
    "flat_james_stein",
    "hierarchical_james_stein",
    "hyper_prior",
    "hyper_prior_variance",
    "james_stein",
    "local_mean",
    "own_sample",
    "pooled_mean",
]


def _checked_means(name: str, x: ArrayLike) -> Floats:
    array = checks.finite_array(name, x)
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"{name} must have shape (users,) or (users, dim), not {array.shape}")
    if max(array.max(), -array.min()) > 1e140:
        checks.require(name, array, np.abs(array) <= 1e140, "at most 1e140 in size")
    return array


def _per_coordinate(name: str, values: ArrayLike, x: Floats) -> Floats:
    array = checks.finite_array(name, values)
    if array.shape not in ((), x.shape[1:]):
        raise ValueError(f"{name} must be a number or have shape {x.shape[1:]}, not {array.shape}")
    return array


def _bayes_weight(noise_var: float, population_var: float) -> float:
    noise_var = checks.positive("noise_var", noise_var)
    return noise_var / (noise_var + checks.number("population_var", population_var, 0))


def _stein_weight(
    noise_var: float, dof: int, x: Floats, offsets: Floats, cap: ArrayLike, axis: int | None = None
) -> Floats:
    """noise_var (dof - 2) / |offsets|**2, at most `cap`. It is 0 for under three degrees of freedom."""
    squares = np.square(offsets).sum(axis)
    # Offsets that are only the rounding of x point nowhere, however large their weight.
    real = squares > (4e-16 * np.maximum(x.max(axis), -x.min(axis))) ** 2 * (offsets.size // np.size(squares))
    weight = checks.positive("noise_var", noise_var) * max(dof - 2, 0) / np.where(real, squares, np.inf)
    return np.asarray(np.minimum(np.where(real | (dof <= 2) | np.isinf(cap), weight, np.inf), cap))


def local_mean(samples: ArrayLike) -> Floats:
    """Each user's mean of its own samples.

    Args:
        samples: The data, of shape (users, samples) or (users, samples, dim).

    Returns:
        The means, of shape (users,) or (users, dim).

    Raises:
        ValueError: If `samples` is empty, not finite or of another shape.
    """
    array = checks.finite_array("samples", samples)
    if array.ndim not in (2, 3) or not array.size:
        raise ValueError(
            f"samples must have shape (users, samples) or (users, samples, dim), not {array.shape}"
        )
    return np.asarray(array.mean(1))


def bayes(x: ArrayLike, noise_var: float, population_var: float, mean: ArrayLike) -> Floats:
    """Eq. 2: the rule of an oracle that knows the population's mean and variance.

    Args:
        x: Each user's mean of its samples, of shape (users,) or (users, dim).
        noise_var: The variance of an entry of `x` about the user's true mean.
        population_var: The variance of the true means about the population's mean.
        mean: The population's mean, as one number or one for each coordinate.

    Returns:
        The estimates, in the shape and units of `x`.

    Raises:
        ValueError: If `x` is empty, not finite or has over two axes, `mean` does not fit it, `noise_var` is
            not positive or `population_var` is negative.
    """
    x = _checked_means("x", x)
    return x + _bayes_weight(noise_var, population_var) * (_per_coordinate("mean", mean, x) - x)


def pooled_mean(x: ArrayLike, noise_var: float, population_var: float) -> Floats:
    """Eq. 3: the Bayes rule with the users' average in place of the population's mean.

    Args:
        x: Each user's mean of its samples, of shape (users,) or (users, dim).
        noise_var: The variance of an entry of `x` about the user's true mean.
        population_var: The variance of the true means about the population's mean.

    Returns:
        The estimates, in the shape and units of `x`.

    Raises:
        ValueError: If `x` is empty, not finite or has over two axes, `noise_var` is not positive or
            `population_var` is negative.
    """
    return bayes(x, noise_var, population_var, _checked_means("x", x).mean(0))


def _prior_share(users: int, noise_var: float, population_var: float, prior_var: float) -> float:
    """The paper's h: the weight of the hyper-prior's mean in the posterior mean of mu."""
    total_var = noise_var / _bayes_weight(noise_var, population_var)
    return total_var / (users * checks.number("prior_var", prior_var, 0, infinite=True) + total_var)


def hyper_prior(
    x: ArrayLike, noise_var: float, population_var: float, prior_mean: ArrayLike, prior_var: float
) -> Floats:
    """Eq. 4: the posterior mean when each entry of mu is N(prior_mean, prior_var).

    Args:
        x: Each user's mean of its samples, of shape (users,) or (users, dim).
        noise_var: The variance of an entry of `x` about the user's true mean.
        population_var: The variance of the true means about the population's mean.
        prior_mean: The hyper-prior's mean, as one number or one for each coordinate.
        prior_var: The hyper-prior's variance in each coordinate. It may be 0 or infinite.

    Returns:
        The estimates, in the shape and units of `x`.

    Raises:
        ValueError: If `x` is empty, not finite or has over two axes, `prior_mean` does not fit it, a
            variance is negative or `noise_var` is 0.
    """
    x = _checked_means("x", x)
    share = _prior_share(len(x), noise_var, population_var, prior_var)
    return bayes(
        x,
        noise_var,
        population_var,
        share * _per_coordinate("prior_mean", prior_mean, x) + (1 - share) * x.mean(0),
    )


def hyper_prior_variance(users: int, noise_var: float, population_var: float, prior_var: float) -> float:
    """The posterior variance of each coordinate of a true mean, under eq. 4.

    Args:
        users: The number of users.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.
        prior_var: The hyper-prior's variance in each coordinate. It may be 0 or infinite.

    Returns:
        The variance, in the units of `noise_var`.

    Raises:
        ValueError: If `users` is under 1, a variance is negative or `noise_var` is 0.
    """
    share = _prior_share(checks.integer("users", users), noise_var, population_var, prior_var)
    return _bayes_weight(noise_var, population_var) * (population_var + noise_var * (1 - share) / users)


def james_stein(x: ArrayLike, noise_var: float, positive_part: bool = True) -> Floats:
    """Eq. 6: each coordinate shrinks towards the users' average. Under 4 users it is the local mean.

    Args:
        x: Each user's mean of its samples, of shape (users,) or (users, dim).
        noise_var: The variance of an entry of `x` about the user's true mean.
        positive_part: Whether to stop at the target. False gives the rule as printed.

    Returns:
        The estimates, in the shape and units of `x`.

    Raises:
        ValueError: If `x` is empty, not finite or has over two axes, or `noise_var` is not positive.

    >>> james_stein([1.0, 2.0, 3.0, 4.0, 5.0], noise_var=2.5)
    array([2. , 2.5, 3. , 3.5, 4. ])
    """
    x = _checked_means("x", x)
    offsets = x.mean(0) - x
    weight = _stein_weight(noise_var, len(x) - 1, x, offsets, 1.0 if positive_part else np.inf, axis=0)
    return np.asarray(x + weight * offsets)


def hierarchical_james_stein(
    x: ArrayLike, noise_var: float, population_var: float | None = None, positive_part: bool = True
) -> Floats:
    """Eq. 7, or eq. 8 without `population_var`: shrink across users, then across coordinates.

    The second step needs 4 coordinates, and eq. 8's first needs dim (users - 1) >= 3. The positive part
    keeps the first weight at most 1, and the second at most the first.

    Args:
        x: Each user's mean of its samples, of shape (users,) or (users, dim).
        noise_var: The variance of an entry of `x` about the user's true mean.
        population_var: The variance of the true means about the population's mean, or None to estimate it.
        positive_part: Whether to stop at the target. False gives the rule as printed.

    Returns:
        The estimates, in the shape and units of `x`.

    Raises:
        ValueError: If `x` is empty, not finite or has over two axes, `noise_var` is not positive or
            `population_var` is negative.
    """
    x = _checked_means("x", x)
    average = np.atleast_1d(x.mean(0))
    offsets, across = average - x, average.mean() - average
    if population_var is None:
        weight = float(
            _stein_weight(noise_var, x.size - average.size, x, offsets, 1.0 if positive_part else np.inf)
        )
    else:
        weight = _bayes_weight(noise_var, population_var)
    second = _stein_weight(
        noise_var / len(x), average.size - 1, x, across, weight if positive_part else np.inf
    )
    return np.asarray(x + weight * offsets + second * across)


def flat_james_stein(x: ArrayLike, noise_var: float, positive_part: bool = True) -> Floats:
    """James-Stein on all users' coordinates at once, towards their overall average.

    Args:
        x: Each user's mean of its samples, of shape (users,) or (users, dim).
        noise_var: The variance of an entry of `x` about the user's true mean.
        positive_part: Whether to stop at the target. False gives the rule as printed.

    Returns:
        The estimates, in the shape and units of `x`.

    Raises:
        ValueError: If `x` is empty, not finite or has over two axes, or `noise_var` is not positive.
    """
    x = _checked_means("x", x)
    return james_stein(x.ravel(), noise_var, positive_part).reshape(x.shape)


def pooled_scale(
    own: Floats,
    others: Floats,
    dim: int,
    dof: ArrayLike,
    inverse_senders: ArrayLike,
    noise_var: float,
    channel_var: float,
) -> Floats:
    """The estimated variance of a user's distance from the others' average, in `own_sample`.

    It pools the user's own squared distance with the others' sum of squares, each by its
    precision. The others' alone would fail at low rates, where it is mostly channel noise.
    """
    inverse, dof = np.asarray(inverse_senders), np.asarray(dof)
    least = noise_var + (noise_var + channel_var) * inverse
    from_others = (1 + inverse) * others / dof - channel_var
    odds = dim / dof * ((from_others + channel_var) / np.maximum(from_others, least)) ** 2
    return np.asarray(np.maximum(least, (odds * own / (dim - 2) + from_others) / (odds + 1)))


def own_sample(
    x: ArrayLike,
    y: ArrayLike,
    noise_var: float,
    channel_var: float,
    population_var: float | None = None,
    *,
    sent: Flags | None = None,
    across: bool = False,
    radius: float | None = None,
) -> Floats:
    """Each user shrinks its exact x_i towards the average of the other users' decoded y.

    The last two need `population_var`, and every entry sent.

    Args:
        x: Each user's mean of its samples, of shape (users,) or (users, dim).
        y: The decoded messages, which are `x` plus independent noise.
        noise_var: The variance of an entry of `x` about the user's true mean.
        channel_var: The variance of the noise in `y`, about `x`.
        population_var: The variance of the true means about the population's mean. If it is None it is
            estimated, which needs 3 coordinates and 3 senders of each.
        sent: Which entries of `y` were sent, all by default. Each coordinate needs 2 senders.
        across: Whether also to apply James-Stein across the coordinates of the estimate of mu.
        radius: If it is given, that estimate also shrinks towards 0, for |mu|**2 <= dim * radius**2.

    Returns:
        The estimates, in the shape and units of `x`.

    Raises:
        ValueError: If the arrays are not finite or differ in shape, a variance is negative, `noise_var` is
            0, there are too few senders or coordinates, or `across` or `radius` is used without
            `population_var` or with entries unsent.
    """
    shape = (x := _checked_means("x", x)).shape
    if (y := _checked_means("y", y)).shape != shape or (sent is not None and np.shape(sent) != shape):
        raise ValueError(f"y and sent must have the shape of x, {shape}")
    x, y = x.reshape(len(x), -1), y.reshape(len(x), -1)
    mask = np.ones(x.shape, bool) if sent is None else np.asarray(sent, bool).reshape(x.shape)
    noise_var, channel_var = (
        checks.positive("noise_var", noise_var),
        checks.number("channel_var", channel_var, 0),
    )
    fewest, dim = int(mask.sum(0).min()), x.shape[1]
    check_own_sample(
        dim, fewest, population_var, refined=across or radius is not None, all_sent=bool(mask.all())
    )

    center = np.mean(y, axis=0, where=mask)
    offsets, senders = (y - center) * mask, mask.sum(0) - mask
    others_offset = -offsets / senders
    distance = center + others_offset - x
    if population_var is None:
        squares = np.square(offsets)
        others = squares.sum() - (squares + senders * others_offset**2).sum(1, keepdims=True)
        inverse = np.mean(1 / senders, axis=1, keepdims=True)
        own, dof = np.square(distance).sum(1, keepdims=True), (senders - 1).sum(1, keepdims=True)
        total_var = (
            pooled_scale(own, others, dim, dof, inverse, noise_var, channel_var) - channel_var * inverse
        ) / (1 + inverse)
    else:
        total_var = np.asarray(noise_var / _bayes_weight(noise_var, population_var))
    share = total_var / (total_var + (total_var + channel_var) / senders)
    mean, mean_var = x + share * distance, total_var * (1 - share)
    if across:
        to_average = mean.mean(1, keepdims=True) - mean
        mean += _stein_weight(mean_var[0, 0], dim - 1, mean, to_average, 1.0, axis=1)[:, None] * to_average
    if radius is not None:
        mean *= radius**2 / (checks.positive("radius", radius) ** 2 + mean_var)
    return np.asarray(x + noise_var / total_var * (mean - x)).reshape(shape)


def check_own_sample(
    dim: int, senders: int, population_var: float | None, *, refined: bool = False, all_sent: bool = True
) -> None:
    """Raise a ValueError unless the own-sample rule can run. `refined` means `across` or `radius`."""
    if population_var is None and min(dim, senders) < 3:
        raise ValueError(
            "with an unknown population_var, the own-sample rule needs 3 coordinates and 3 senders of "
            f"each, not {dim} and {senders}"
        )
    if senders < 2:
        raise ValueError(f"the own-sample rule needs 2 senders of each coordinate, not {senders}")
    if refined and (population_var is None or not all_sent):
        raise ValueError("across and radius need a known population_var, and every coordinate sent")
