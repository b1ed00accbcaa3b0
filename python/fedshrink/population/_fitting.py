"""Fits the model to clients' summaries."""

from dataclasses import replace
from typing import Literal

import numpy as np

from fedshrink import _checks
from fedshrink._checks import Flags, Floats, Integers
from fedshrink._text import listing
from fedshrink.population._covariance import between_covariance, noise_correlation, overlap
from fedshrink.population._model import Joint, Model
from fedshrink.population._noise import Noise, fit_noise, pooled_variance
from fedshrink.population._reml import LEAST_VARIANCE, Likelihood
from fedshrink.population._screen import Screen
from fedshrink.population._strata import Strata
from fedshrink.population._summaries import Summaries, ratio

Estimator = Literal["auto", "reml"]
ESTIMATORS = ("auto", "reml")


def _refuse_columns(summaries: Summaries, lacking: Flags, problem: str) -> None:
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


def _fit_noise(summaries: Summaries, used: Flags, scale: Floats, robust: bool) -> tuple[Noise | None, Floats]:
    """The noise and its degrees of freedom."""
    if summaries.mean_var is not None or summaries.noise_var is not None:
        given = None if summaries.noise_var is None else Noise.constant(summaries.noise_var)
        return given, np.full(len(scale), np.inf)
    strata = Strata(_levels(summaries), used & (summaries.dof > 0))
    dof = strata.mean(summaries.dof)
    total_dof = (strata.size * dof).sum(0)
    _refuse_columns(
        summaries,
        total_dof == 0,
        "no group has two values in column {}, so the noise cannot be told from the spread between groups; "
        "supply one record's variance as noise_var (--noise-var), or each mean's standard error as se (--se)",
    )
    variance, scatter = strata.moments(summaries.sample_var / scale**2)
    if robust:
        limits = float(summaries.counts.min(where=used, initial=2**53)), float(summaries.counts.max())
        noise = fit_noise(strata.size, strata.mean(summaries.counts), dof, variance, scatter, limits)
    else:
        noise = Noise.constant(pooled_variance(strata.size, dof, variance))
    return replace(noise, variance=noise.variance * scale**2), total_dof


def fit_model(summaries: Summaries, estimator: Estimator) -> Model:
    auto = _checks.choice("estimator", estimator, ESTIMATORS) == "auto"
    present, columns = summaries.counts > 0, summaries.counts.shape[1]
    _refuse_columns(summaries, present.sum(0) == 0, "there are no values in column {}")
    screen = Screen.fit(summaries) if auto else Screen.open(columns)
    flagged = screen.flags(summaries)
    if not (
        (present & ~flagged).any(0) & ((summaries.dof > 0).any(0) == ((summaries.dof > 0) & ~flagged).any(0))
    ).all():
        # Without the flagged clients some column could not be fitted at all.
        screen, flagged = Screen.open(columns), np.zeros_like(flagged)
    used = present & ~flagged
    clients = used.sum(0).astype(np.float64)

    # Each column is fitted about its own centre and in its own unit.
    center = np.sum(summaries.means, axis=0, where=used) / clients
    residuals = np.where(used, summaries.means - center, 0.0)
    scale = np.sqrt(
        ((residuals**2).sum(0) + np.sum(np.abs(summaries.sample_var), axis=0, where=used)) / clients
    )
    scale[scale == 0] = 1.0
    residuals /= scale

    noise, noise_dof = _fit_noise(summaries, used, scale, auto)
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

    joint = None
    if auto and summaries.deviations is not None and clients.min() >= 2 * columns + 4:
        correlation = noise_correlation(
            summaries.deviations, summaries.sample_var, summaries.dof, summaries.counts, flagged.sum(1) == 0
        )
        covariance, error_var = between_covariance(
            residuals - profile.mean * used,
            used / (between + seen_var + LEAST_VARIANCE),
            np.sqrt(noise_var) * overlap(summaries.counts),
            between,
            np.maximum(typical_var - between, 0.0),
            correlation,
        )
        joint = Joint(covariance * np.outer(scale, scale), correlation, error_var * scale**2)
    return Model(
        mean=center + scale * profile.mean,
        between_var=between * scale**2,
        noise=noise,
        joint=joint,
        screen=screen,
        clients=clients,
        typical_var=typical_var * scale**2,
        between_se=np.sqrt(2 / profile.squared_weight) * (typical_var > 0) * scale**2,
        noise_dof=noise_dof,
        caution=auto,
    )
