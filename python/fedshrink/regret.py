"""The exact regret of each function of `estimators`, under the same name.

Regret is the users' total squared error, less the Bayes rule's. Every function takes `users` (m),
`dim` (d), `noise_var` (sigma_o**2 / n) and the true `population_var` (sigma**2). Where the regret
depends on the population's mean, give either:

- `mean`: mu itself, a number or one value a coordinate; or
- `prior_var`: for the average over mu with independent N(nu, prior_var) entries.

An argument of the wrong type raises TypeError.

>>> regret = james_stein(users=20, dim=1, noise_var=1.0, population_var=1.0, positive_part=False)
>>> regret, regret.mse
(1.5, 11.5)
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fedshrink._base import checks, quadrature
from fedshrink._base.arrays import Floats
from fedshrink.estimators import check_own_sample, pooled_scale

__all__ = [
    "Regret",
    "bayes",
    "flat_james_stein",
    "hierarchical_james_stein",
    "hyper_prior",
    "james_stein",
    "local_mean",
    "own_sample",
    "pooled_mean",
]


class Regret(float):
    """The users' total mean squared error, less the Bayes rule's. It is a float.

    Args:
        value: The regret, in the squared units of the data.
        mse: The users' total mean squared error. It is kept as an attribute.
    """

    mse: float

    def __new__(cls, value: float, mse: float) -> Self:
        regret = super().__new__(cls, value)
        regret.mse = float(mse)
        return regret

    def __reduce__(self) -> tuple[Any, ...]:
        return Regret, (float(self), self.mse)


@dataclass(frozen=True)
class Model:
    """The paper's model, checked."""

    users: int
    dim: int
    noise_var: float
    population_var: float

    def __post_init__(self) -> None:
        for name in ("users", "dim"):
            object.__setattr__(self, name, checks.integer(name, getattr(self, name), most=10**12))
        object.__setattr__(self, "noise_var", checks.positive("noise_var", self.noise_var))
        object.__setattr__(self, "population_var", checks.number("population_var", self.population_var, 0))

    @property
    def total_var(self) -> float:
        """v: the variance of x_i about mu."""
        return self.noise_var + self.population_var

    @property
    def weight(self) -> float:
        """w: how far the Bayes rule moves towards mu."""
        return self.noise_var / self.total_var

    @property
    def unit(self) -> float:
        """R0: the regret of not knowing one coordinate of mu."""
        return self.noise_var * self.weight

    def regret(self, units: float) -> Regret:
        value = float(units) * self.unit
        return Regret(value, value + self.users * self.dim * self.population_var * self.weight)

    def mean_vector(self, name: str, mean: ArrayLike) -> Floats:
        return checks.one_or_each(name, mean, self.dim)


@dataclass(frozen=True)
class _SumOfSquares:
    """The law of a sum of squares: `scale` times a chi-square whose degrees of freedom are `dof + extra`."""

    dof: int
    extra: Floats
    weights: Floats
    scale: float = 1.0

    @classmethod
    def noncentral(cls, dof: int, noncentrality: float = 0.0, scale: float = 1.0) -> Self:
        counts, weights = quadrature.poisson(min(noncentrality, 1e30) / 2)
        return cls(dof, 2 * counts[weights > 0], weights[weights > 0], scale)

    def stein_loss(self, cap: ArrayLike) -> Floats:
        """E|c U - (U - EU)|**2 for c = min(cap, (dof - 2) / |U|**2), where |U|**2 has this law.

        By Stein's lemma, dof - (dof - 2)**2 E[1 / |U|**2], plus a correction where the cap binds.
        """
        k, dof, cap = self.dof, self.dof + self.extra, np.asarray(cap, np.float64)[..., None]
        if k <= 2:
            return np.full(cap.shape[:-1], float(k))
        # This form of the first part has no subtraction.
        loss = 2 + (k - 2) * (self.extra + (self.scale - 1) * (dof - 2)) / (self.scale * (dof - 2))
        if np.isfinite(cap).all():
            with np.errstate(divide="ignore"):
                edge = (k - 2) / (cap * self.scale)
            loss = (
                loss
                + cap**2 * self.scale * dof * special.chdtr(dof + 2, edge)
                - 2 * cap * k * special.chdtr(dof, edge)
                + (k - 2) ** 2 / (self.scale * (dof - 2)) * special.chdtr(dof - 2, edge)
            )
        return np.asarray(loss @ self.weights)


def _weight_cap(model: Model, positive_part: bool) -> float:
    """A weight of 1, as a multiple of the Bayes weight."""
    return min(1 / model.weight, 1e100) if positive_part else np.inf


def _require_mean_or_prior(mean: ArrayLike | None, prior_var: float | None) -> None:
    if (mean is None) == (prior_var is None):
        raise ValueError("this regret depends on the population's mean: give either mean or prior_var")


def _spread_of_mean(
    model: Model, precision: float, mean: ArrayLike | None, prior_var: float | None
) -> _SumOfSquares:
    """The law of the squares of an estimate of mu about its own average, times its `precision`."""
    _require_mean_or_prior(mean, prior_var)
    if mean is None:
        return _SumOfSquares.noncentral(
            model.dim - 1, scale=1 + precision * checks.number("prior_var", prior_var, 0)
        )
    return _SumOfSquares.noncentral(
        model.dim - 1, precision * model.dim * float(model.mean_vector("mean", mean).var())
    )


def local_mean(users: int, dim: int, noise_var: float, population_var: float) -> Regret:
    """The regret of the local means: m d R0, where R0 = noise_var**2 / (noise_var + population_var).

    Args:
        users: The number of users, m.
        dim: The number of coordinates, d.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.

    Returns:
        The users' total regret, in the units of `noise_var`.

    Raises:
        ValueError: If a size is under 1, a variance is negative or `noise_var` is 0.
    """
    model = Model(users, dim, noise_var, population_var)
    return model.regret(model.users * model.dim)


def bayes(users: int, dim: int, noise_var: float, population_var: float) -> Regret:
    """The regret of the Bayes rule, which is 0 by definition.

    Args:
        users: The number of users, m.
        dim: The number of coordinates, d.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.

    Returns:
        A regret of 0, whose `mse` is the least possible.

    Raises:
        ValueError: If a size is under 1, a variance is negative or `noise_var` is 0.
    """
    return Model(users, dim, noise_var, population_var).regret(0)


def pooled_mean(users: int, dim: int, noise_var: float, population_var: float) -> Regret:
    """The regret of eq. 3, which is d R0 for every mean.

    Args:
        users: The number of users, m.
        dim: The number of coordinates, d.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.

    Returns:
        The users' total regret, in the units of `noise_var`.

    Raises:
        ValueError: If a size is under 1, a variance is negative or `noise_var` is 0.
    """
    return Model(users, dim, noise_var, population_var).regret(dim)


def hyper_prior(
    users: int,
    dim: int,
    noise_var: float,
    population_var: float,
    *,
    prior_var: float,
    prior_mean: ArrayLike = 0.0,
    mean: ArrayLike | None = None,
) -> Regret:
    """The regret of eq. 4 at `mean`, or without it averaged over the rule's own hyper-prior.

    Args:
        users: The number of users, m.
        dim: The number of coordinates, d.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.
        prior_var: The hyper-prior's variance in each coordinate. It may be 0 or infinite.
        prior_mean: The hyper-prior's mean, as one number or one for each coordinate.
        mean: The population's mean, as one number or one for each coordinate.

    Returns:
        The users' total regret, in the units of `noise_var`.

    Raises:
        ValueError: If a size is under 1, a variance is negative or `noise_var` is 0, or a mean does not fit
            `dim`.
    """
    model = Model(users, dim, noise_var, population_var)
    precision = model.users / model.total_var
    share = 1 / (1 + precision * checks.number("prior_var", prior_var, 0, infinite=True))
    if mean is None:
        return model.regret(dim * (1 - share))
    bias = model.mean_vector("mean", mean) - model.mean_vector("prior_mean", prior_mean)
    return model.regret(dim * ((1 - share) ** 2 + share**2 * precision * np.mean(bias**2)))


def james_stein(
    users: int, dim: int, noise_var: float, population_var: float, *, positive_part: bool = True
) -> Regret:
    """The regret of eq. 6, which is the same for every mean. As printed it is 3 d R0, from 4 users on.

    Args:
        users: The number of users, m.
        dim: The number of coordinates, d.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.
        positive_part: Whether the rule stops at its target. False is the rule as printed.

    Returns:
        The users' total regret, in the units of `noise_var`.

    Raises:
        ValueError: If a size is under 1, a variance is negative or `noise_var` is 0.
    """
    model = Model(users, dim, noise_var, population_var)
    return model.regret(
        dim
        * (1 + float(_SumOfSquares.noncentral(model.users - 1).stein_loss(_weight_cap(model, positive_part))))
    )


def hierarchical_james_stein(
    users: int,
    dim: int,
    noise_var: float,
    population_var: float,
    *,
    mean: ArrayLike | None = None,
    prior_var: float | None = None,
    known_variance: bool = False,
    positive_part: bool = True,
    channel_var: float = 0.0,
) -> Regret:
    """The regret of eq. 8, or of eq. 7 with `known_variance`.

    Args:
        users: The number of users, m.
        dim: The number of coordinates, d.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.
        mean: The population's mean, as one number or one for each coordinate.
        prior_var: In place of `mean`, the variance of a normal law of its entries, over which to average.
        known_variance: Whether the rule is given `population_var`, and need not estimate it.
        positive_part: Whether the rule stops at its target. False is the rule as printed.
        channel_var: The variance of further noise through which the rule sees each x_i, as in Theorem IV.3.

    Returns:
        The users' total regret, in the units of `noise_var`.

    Raises:
        ValueError: If a size is under 1, a variance is negative or `noise_var` is 0, or unless exactly one
            of `mean` and `prior_var` is given.
    """
    model = Model(users, dim, noise_var, population_var)
    seen = Model(users, dim, noise_var + checks.number("channel_var", channel_var, 0), population_var)
    spread, dof = (
        _spread_of_mean(seen, seen.users / seen.total_var, mean, prior_var),
        seen.dim * (seen.users - 1),
    )
    cap = _weight_cap(seen, positive_part)
    if known_variance:
        loss = float(spread.stein_loss(1.0 if positive_part else np.inf))
    elif not positive_part or dof <= 2:
        loss = float(
            _SumOfSquares.noncentral(dof).stein_loss(cap)
            + spread.stein_loss(0.0 if positive_part else np.inf)
        )
    else:
        # The second weight's cap is the first weight, which is random.
        squares, weights = quadrature.chi_square(dof, above=(dof - 2) / cap)
        across = weights @ spread.stein_loss((dof - 2) / squares) + special.chdtr(
            dof, (dof - 2) / cap
        ) * spread.stein_loss(cap)
        loss = float(_SumOfSquares.noncentral(dof).stein_loss(cap) + across)
    blur = users * dim * population_var**2 * channel_var / (model.total_var * seen.total_var)
    return model.regret(((1 + loss) * seen.unit + blur) / model.unit)


def flat_james_stein(
    users: int,
    dim: int,
    noise_var: float,
    population_var: float,
    *,
    mean: ArrayLike | None = None,
    prior_var: float | None = None,
    positive_part: bool = True,
) -> Regret:
    """The regret of James-Stein on all entries at once. It is small only if mu's entries are nearly equal.

    Args:
        users: The number of users, m.
        dim: The number of coordinates, d.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.
        mean: The population's mean, as one number or one for each coordinate.
        prior_var: In place of `mean`, the variance of a normal law of its entries, over which to average.
        positive_part: Whether the rule stops at its target. False is the rule as printed.

    Returns:
        The users' total regret, in the units of `noise_var`.

    Raises:
        ValueError: If a size is under 1, a variance is negative or `noise_var` is 0, or unless exactly one
            of `mean` and `prior_var` is given.
    """
    model = Model(users, dim, noise_var, population_var)
    _require_mean_or_prior(mean, prior_var)
    if mean is not None:
        squares, weights = np.array([dim * model.mean_vector("mean", mean).var()]), np.ones(1)
    else:
        squares, weights = quadrature.chi_square(max(dim - 1, 1))
        squares = squares * checks.number("prior_var", prior_var, 0) * (dim > 1)
    laws = (
        _SumOfSquares.noncentral(model.users * model.dim - 1, model.users * each / model.total_var)
        for each in squares
    )
    return model.regret(
        1 + float(weights @ [law.stein_loss(_weight_cap(model, positive_part)) for law in laws])
    )


def _unknown_variance_loss(model: Model, channel_var: float, others: float) -> float:
    """E[T (1 / estimated tau - 1 / tau)**2] for one user, times v: a mean over two chi-squares."""
    total_var, dof = model.total_var, model.dim * (others - 1)
    scale = total_var + (total_var + channel_var) / others
    (own, own_weights), (rest, rest_weights) = (quadrature.chi_square(each, 160) for each in (model.dim, dof))
    own = scale * own[:, None]
    estimate = pooled_scale(
        own, (total_var + channel_var) * rest, model.dim, dof, 1 / others, model.noise_var, channel_var
    )
    return float(total_var * own_weights @ (own * (1 / estimate - 1 / scale) ** 2) @ rest_weights)


def own_sample(
    users: int,
    dim: int,
    noise_var: float,
    population_var: float,
    *,
    channel_var: float,
    known_variance: bool = False,
    coordinates: int | None = None,
    across: bool = False,
    radius: float | None = None,
    mean: ArrayLike | None = None,
    prior_var: float | None = None,
) -> Regret:
    """The regret of the own-sample rule. It is the same for every mean, unless `across` or `radius` is used.

    With `coordinates`, the cost of an unknown variance is approximate, to about 1%. Everything else is
    exact.

    Args:
        users: The number of users, m.
        dim: The number of coordinates, d.
        noise_var: The variance of a user's mean about its true mean.
        population_var: The variance of the true means about the population's mean.
        channel_var: The variance of the noise that the channel adds to each entry sent.
        known_variance: Whether the rule is given `population_var`, and need not estimate it.
        coordinates: How many coordinates each user sends, in rotation. By default it sends all.
        across: Whether the rule applies James-Stein across the coordinates of its estimate of mu.
        radius: The radius for which the rule shrinks that estimate towards 0, if it does.
        mean: The population's mean, as one number or one for each coordinate.
        prior_var: In place of `mean`, the variance of a normal law of its entries, over which to average.

    Returns:
        The users' total regret, in the units of `noise_var`.

    Raises:
        ValueError: If a size is under 1, a variance is negative or `noise_var` is 0, or
            `estimators.own_sample` would refuse these options. Also if `across` and `radius` are both used,
            or either is used without exactly one of `mean` and `prior_var`.
    """
    model = Model(users, dim, noise_var, population_var)
    sent = dim if coordinates is None else checks.integer("coordinates", coordinates, most=dim)
    fewest, fuller = divmod(model.users * sent, model.dim)
    check_own_sample(
        dim,
        fewest,
        population_var if known_variance else None,
        refined=across or radius is not None,
        all_sent=sent == dim,
    )
    clarity = model.total_var / (model.total_var + checks.number("channel_var", channel_var, 0))
    precision = (1 + (users - 1) * clarity) / model.total_var
    if across and radius is not None:
        raise ValueError("the regret is known for across or for radius, not for both")
    if across:
        return model.regret(
            users
            * (1 + float(_spread_of_mean(model, precision, mean, prior_var).stein_loss(1.0)))
            / (precision * model.total_var)
        )
    if radius is not None:
        _require_mean_or_prior(mean, prior_var)
        size = (
            checks.number("prior_var", prior_var, 0)
            if mean is None
            else np.mean(model.mean_vector("mean", mean) ** 2)
        )
        kept = 1 / (1 + 1 / (precision * checks.positive("radius", radius) ** 2))
        return model.regret(users * dim * (kept**2 / precision + (1 - kept) ** 2 * size) / model.total_var)
    units = sum(
        count * (senders / (1 + (senders - 1) * clarity) + (users - senders) / (1 + senders * clarity))
        for senders, count in ((fewest, dim - fuller), (fewest + 1, fuller))
    )
    if not known_variance:
        units += users * _unknown_variance_loss(model, channel_var, (users - 1) * sent / dim)
    return model.regret(units)
