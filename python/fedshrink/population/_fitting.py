"""Fits the model to clients' summaries."""

from collections.abc import Sequence
from dataclasses import is_dataclass, replace
from typing import Any, Literal, TypeVar, cast

import numpy as np

from fedshrink._base import checks
from fedshrink._base.arrays import Flags, Floats, Integers, ratio
from fedshrink._base.text import listing
from fedshrink.population._covariance import fit_joint
from fedshrink.population._model import Model
from fedshrink.population._noise import Noise, fit_noise, pooled_variance
from fedshrink.population._reml import LEAST_VARIANCE, Likelihood
from fedshrink.population._screen import Screen
from fedshrink.population._strata import Strata
from fedshrink.population._summaries import Summaries

Estimator = Literal["auto", "reml"]
ESTIMATORS = ("auto", "reml")

Limits = tuple[float, float]
Part = TypeVar("Part")


def _refuse_columns(summaries: Summaries, lacking: Flags | np.bool_, problem: str) -> None:
    if lacking.any():
        names = listing(summaries.labels.columns[column] for column in np.flatnonzero(lacking))
        raise ValueError(problem.format(names))


def _levels(summaries: Summaries) -> Integers | None:
    """Numbers that are equal for cells of a column whose variances are."""
    if summaries.mean_var is not None:
        return None
    return (
        summaries.counts
        if summaries.channel_var is None
        else 2 * summaries.counts + (summaries.channel_var > 0)
    )


def _fit_noise(
    summaries: Summaries, used: Flags, scale: Floats, limits: Limits | None
) -> tuple[Noise | None, Floats]:
    """The noise and its degrees of freedom. With `limits`, it may follow the count between them."""
    if summaries.mean_var is not None or summaries.noise_var is not None:
        given = None if summaries.noise_var is None else Noise.constant(summaries.noise_var)
        return given, np.full(len(scale), np.inf)
    strata = Strata(_levels(summaries), used & (summaries.dof > 0))
    dof = strata.mean(summaries.dof)
    total_dof = (strata.size * dof).sum(0)
    variance, scatter = strata.moments(summaries.sample_var / scale**2)
    if limits:
        noise = fit_noise(strata.size, strata.mean(summaries.counts), dof, variance, scatter, limits)
    else:
        noise = Noise.constant(pooled_variance(strata.size, dof, variance))
    return replace(noise, variance=noise.variance * scale**2), total_dof


def _fit_apart(summaries: Summaries, used: Flags, limits: Limits | None) -> tuple[Model, Floats]:
    """Each column's own fit, and its unit. Without `limits` on the counts, it is lme4's."""
    auto, clients = limits is not None, used.sum(0).astype(np.float64)
    # Each column is fitted about its own centre and in its own unit.
    center = np.sum(summaries.means, axis=0, where=used) / clients
    residuals = np.where(used, summaries.means - center, 0.0)
    scale = np.sqrt(
        ((residuals**2).sum(0) + np.sum(np.abs(summaries.sample_var), axis=0, where=used)) / clients
    )
    scale[scale == 0] = 1.0
    residuals /= scale

    noise, noise_dof = _fit_noise(summaries, used, scale, limits)
    noise_var = (summaries.mean_var if noise is None else noise.of_means(summaries.counts)) / scale**2
    seen_var = noise_var if summaries.channel_var is None else noise_var + summaries.channel_var / scale**2
    strata = Strata(_levels(summaries), used)
    likelihood = Likelihood(strata.size, *strata.moments(residuals), strata.mean(seen_var))
    if not auto and noise is not None and np.isfinite(noise_dof).all() and summaries.channel_var is None:
        # lme4's fit, in which the means also inform the noise.
        within = noise.variance / scale**2 * noise_dof, noise_dof
        relative = replace(likelihood, variance=ratio(1, strata.mean(summaries.counts)), within=within)
        between = relative.best_between()
        unit = relative.at(between).scale
        noise = Noise.constant(np.where(noise.variance > 0, unit * scale**2, 0.0))
        between, likelihood = between * unit, replace(likelihood, variance=relative.variance * unit)
    else:
        between = likelihood.best_between()
    profile = likelihood.at(between)
    typical_var = np.maximum(clients / profile.weight - LEAST_VARIANCE, 0.0)
    model = Model(
        mean=center + scale * profile.mean,
        between_var=between * scale**2,
        noise=noise,
        joint=None,
        screen=Screen.open(len(scale)),
        clients=clients,
        typical_var=typical_var * scale**2,
        between_se=np.sqrt(2 / profile.squared_weight) * (typical_var > 0) * scale**2,
        noise_dof=noise_dof,
        caution=auto,
    )
    return model, scale


def _side_by_side(parts: Sequence[Part]) -> Part:
    """Join results that have an entry for each column, field by field."""
    first: Any = parts[0]
    if isinstance(first, np.ndarray):
        first = np.concatenate(parts)  # type: ignore[arg-type]
    elif is_dataclass(first) and not isinstance(first, type):
        first = replace(
            first, **{name: _side_by_side([getattr(part, name) for part in parts]) for name in vars(first)}
        )
    return cast(Part, first)


def _screened(summaries: Summaries, present: Flags, repeated: Flags) -> tuple[Screen, Flags]:
    screen = _side_by_side([Screen.fit(block) for _, block in summaries._blocks(axis=1)])
    flagged = np.empty_like(present)
    for rows, block in summaries._blocks(axis=0):
        flagged[rows] = screen.flags(block)
    if ((present & ~flagged).any(0) & (repeated.any(0) == (repeated & ~flagged).any(0))).all():
        return screen, flagged
    # Without the flagged clients some column could not be fitted at all.
    return Screen.open(present.shape[1]), np.zeros_like(present)


def fit_model(summaries: Summaries, estimator: Estimator) -> Model:
    auto = checks.choice("estimator", estimator, ESTIMATORS) == "auto"
    present, repeated = summaries.counts > 0, summaries.dof > 0
    _refuse_columns(summaries, ~present.any(0), "there are no values in column {}")
    _refuse_columns(
        summaries,
        ~repeated.any(0) & (summaries.mean_var is None and summaries.noise_var is None),
        "no group has two values in column {}, so the noise cannot be told from the spread between groups; "
        "supply one record's variance as noise_var (--noise-var), or each mean's standard error as se (--se)",
    )
    if not auto:
        return _side_by_side(
            [_fit_apart(block, present[:, span], None)[0] for span, block in summaries._blocks(axis=1)]
        )
    screen, flagged = _screened(summaries, present, repeated)
    used = present & ~flagged
    limits = float(summaries.counts.min(where=used, initial=2**53)), float(summaries.counts.max())
    fits = [_fit_apart(block, used[:, span], limits) for span, block in summaries._blocks(axis=1)]
    model, scale = _side_by_side([fit[0] for fit in fits]), np.concatenate([fit[1] for fit in fits])
    joint = None
    if (
        summaries.deviations is not None
        and model.noise is not None
        and model.clients.min() >= 2 * len(scale) + 4
    ):
        joint = fit_joint(summaries, summaries.deviations, flagged, model, model.noise, scale)
    return replace(model, joint=joint, screen=screen)
