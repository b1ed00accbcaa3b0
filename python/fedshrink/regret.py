"""The exact regret of each function of `estimators`, under the same name.

Regret is the users' total squared error, less the Bayes rule's. Every function takes `users` (m),
`dim` (d), `noise_var` (sigma_o**2 / n) and the true `population_var` (sigma**2). Where the regret
depends on the population's mean, give either:

- `mean`: mu itself, a number or one value a coordinate; or
- `prior_var`: for the average over mu with independent N(nu, prior_var) entries.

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
    """A regret. `mse` is the users' total mean squared error."""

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
class _Squares:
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


def _cap(model: Model, positive_part: bool) -> float:
    """A weight of 1, as a multiple of the Bayes weight."""
    return min(1 / model.weight, 1e100) if positive_part else np.inf


def _one_of(mean: ArrayLike | None, prior_var: float | None) -> None:
    if (mean is None) == (prior_var is None):
        raise ValueError("this regret depends on the population's mean: give either mean or prior_var")


def _spread(model: Model, precision: float, mean: ArrayLike | None, prior_var: float | None) -> _Squares:
    """The law of the squares of an estimate of mu about its own average, times its `precision`."""
    _one_of(mean, prior_var)
    if mean is None:
        return _Squares.noncentral(
            model.dim - 1, scale=1 + precision * checks.number("prior_var", prior_var, 0)
        )
    return _Squares.noncentral(
        model.dim - 1, precision * model.dim * float(model.mean_vector("mean", mean).var())
    )


def local_mean(users: int, dim: int, noise_var: float, population_var: float) -> Regret:
    """m d R0, where R0 = noise_var**2 / (noise_var + population_var)."""
    model = Model(users, dim, noise_var, population_var)
    return model.regret(model.users * model.dim)


def bayes(users: int, dim: int, noise_var: float, population_var: float) -> Regret:
    """0, by definition. Its `mse` is the least possible."""
    return Model(users, dim, noise_var, population_var).regret(0)


def pooled_mean(users: int, dim: int, noise_var: float, population_var: float) -> Regret:
    """d R0, for every mean."""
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
    """At `mean`, or without it averaged over the rule's own hyper-prior."""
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
    """3 d R0 as printed, for every mean."""
    model = Model(users, dim, noise_var, population_var)
    return model.regret(
        dim * (1 + float(_Squares.noncentral(model.users - 1).stein_loss(_cap(model, positive_part))))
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
    """Eq. 8, or eq. 7 with `known_variance`.

    With `channel_var`, the rule sees each x_i only through that much more noise, as in Theorem IV.3.
    """
    model = Model(users, dim, noise_var, population_var)
    seen = Model(users, dim, noise_var + checks.number("channel_var", channel_var, 0), population_var)
    spread, dof = _spread(seen, seen.users / seen.total_var, mean, prior_var), seen.dim * (seen.users - 1)
    cap = _cap(seen, positive_part)
    if known_variance:
        loss = float(spread.stein_loss(1.0 if positive_part else np.inf))
    elif not positive_part or dof <= 2:
        loss = float(
            _Squares.noncentral(dof).stein_loss(cap) + spread.stein_loss(0.0 if positive_part else np.inf)
        )
    else:
        # The second weight's cap is the first weight, which is random.
        squares, weights = quadrature.chi_square(dof, above=(dof - 2) / cap)
        across = weights @ spread.stein_loss((dof - 2) / squares) + special.chdtr(
            dof, (dof - 2) / cap
        ) * spread.stein_loss(cap)
        loss = float(_Squares.noncentral(dof).stein_loss(cap) + across)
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
    """Small only while the entries of mu are nearly equal."""
    model = Model(users, dim, noise_var, population_var)
    _one_of(mean, prior_var)
    if mean is not None:
        squares, weights = np.array([dim * model.mean_vector("mean", mean).var()]), np.ones(1)
    else:
        squares, weights = quadrature.chi_square(max(dim - 1, 1))
        squares = squares * checks.number("prior_var", prior_var, 0) * (dim > 1)
    laws = (
        _Squares.noncentral(model.users * model.dim - 1, model.users * each / model.total_var)
        for each in squares
    )
    return model.regret(1 + float(weights @ [law.stein_loss(_cap(model, positive_part)) for law in laws]))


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
    """For any mean, unless `across` or `radius` is used.

    With `coordinates`, each user sends only that many, in rotation. The cost of an unknown variance
    is then approximate, to about 1%; everything else is exact.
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
            * (1 + float(_spread(model, precision, mean, prior_var).stein_loss(1.0)))
            / (precision * model.total_var)
        )
    if radius is not None:
        _one_of(mean, prior_var)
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
