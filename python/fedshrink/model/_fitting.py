"""Fits the model to clients' summaries."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from fedshrink._base.arrays import Flags, Floats, Integers, ratio
from fedshrink.model import _recipe as recipe
from fedshrink.model._covariance import fit_joint
from fedshrink.model._model import Model
from fedshrink.model._noise import Noise, UnknownNoise, fit_noise, pooled_variance
from fedshrink.model._reml import LEAST_VARIANCE, Likelihood
from fedshrink.model._screen import Screen
from fedshrink.model._strata import Strata
from fedshrink.summaries import Moments, RecordVariance

Part = TypeVar("Part")


def _levels(moments: Moments) -> Integers | None:
    """Numbers that are equal for cells of a column whose variances are."""
    return 2 * moments.counts + (moments.channel_var > 0) if moments.evidence.follows_counts else None


def _fit_noise(
    moments: Moments, used: Flags, scale: Floats, estimator: "Estimator"
) -> tuple[Noise | UnknownNoise, Floats]:
    """The noise and its degrees of freedom."""
    if not (evidence := moments.evidence).estimated:
        given = Noise.constant(evidence.variance) if isinstance(evidence, RecordVariance) else UnknownNoise()
        return given, np.full(len(scale), np.inf)
    strata = Strata(_levels(moments), used & (moments.dof > 0))
    dof = strata.mean(moments.dof)
    noise = estimator.noise(
        strata.size, strata.mean(moments.counts), dof, *strata.moments(moments.sample_var / scale**2)
    )
    return replace(noise, variance=noise.variance * scale**2), (strata.size * dof).sum(0)


def _fit_apart(moments: Moments, used: Flags, estimator: "Estimator") -> tuple[Model, Floats]:
    """Each column's own fit, and its unit."""
    clients = used.sum(0).astype(np.float64)
    # Each column is fitted about its own centre and in its own unit.
    center = np.sum(moments.means, axis=0, where=used) / clients
    residuals = np.where(used, moments.means - center, 0.0)
    scale = np.sqrt(
        ((residuals**2).sum(0) + np.sum(np.abs(moments.sample_var), axis=0, where=used)) / clients
    )
    scale[scale == 0] = 1.0
    residuals /= scale

    noise, noise_dof = _fit_noise(moments, used, scale, estimator)
    seen_var = (moments.evidence.of_means(moments.counts, noise.of_means) + moments.channel_var) / scale**2
    strata = Strata(_levels(moments), used)
    likelihood = Likelihood(strata.size, *strata.moments(residuals), strata.mean(seen_var))
    if (
        estimator.means_inform_noise
        and isinstance(noise, Noise)
        and moments.evidence.estimated
        and not moments.channel_var.any()
    ):
        # lme4's fit, in which the means also inform the noise.
        within = noise.variance / scale**2 * noise_dof, noise_dof
        relative = replace(likelihood, variance=ratio(1, strata.mean(moments.counts)), within=within)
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
        estimator=estimator.name,
        move_cut=estimator.move_cut(clients),
    )
    return model, scale


def _join_columns(parts: Sequence[Part]) -> Part:
    """Join results that have an entry for each column, field by field."""
    first: Any = parts[0]
    if isinstance(first, np.ndarray):
        first = np.concatenate(parts)  # type: ignore[arg-type]
    elif is_dataclass(first) and not isinstance(first, type):
        first = replace(
            first, **{name: _join_columns([getattr(part, name) for part in parts]) for name in vars(first)}
        )
    return cast(Part, first)


def _screened(moments: Moments, present: Flags, repeated: Flags) -> tuple[Screen, Flags]:
    screen = _join_columns([Screen.fit(block) for _, block in moments.column_blocks()])
    flagged = np.empty_like(present)
    for rows, block in moments.row_blocks():
        flagged[rows] = screen.flags(block)
    if ((present & ~flagged).any(0) & (repeated.any(0) == (repeated & ~flagged).any(0))).all():
        return screen, flagged
    # Without the flagged clients some column could not be fitted at all.
    return Screen.open(present.shape[1]), np.zeros_like(present)


class Estimator(ABC):
    """A way to fit the model."""

    name: ClassVar[str]
    #: Whether the spread of the means counts as evidence of the noise, as it does in lme4.
    means_inform_noise: ClassVar[bool]

    @abstractmethod
    def noise(self, size: Floats, counts: Floats, dof: Floats, variance: Floats, scatter: Floats) -> Noise:
        """The noise, from strata of sample variances."""

    @abstractmethod
    def move_cut(self, clients: Floats) -> Floats:
        """The share that is cut from each move away from a local mean."""

    @abstractmethod
    def fit(self, moments: Moments) -> Model:
        """The model for clients among whom each column has a mean, and evidence of its noise."""


class Reml(Estimator):
    """Each column alone, by restricted maximum likelihood."""

    name, means_inform_noise = "reml", True

    def noise(self, size: Floats, counts: Floats, dof: Floats, variance: Floats, scatter: Floats) -> Noise:
        return Noise.constant(pooled_variance(size * dof, variance))

    def move_cut(self, clients: Floats) -> Floats:
        return np.zeros_like(clients)

    def fit(self, moments: Moments) -> Model:
        blocks = moments.column_blocks()
        return _join_columns([_fit_apart(block, block.counts > 0, self)[0] for _, block in blocks])


@dataclass(frozen=True)
class Auto(Estimator):
    """Screens outliers, lets the noise follow the count between `limits`, and joins the columns."""

    limits: tuple[float, float] = (1.0, 1.0)
    name, means_inform_noise = "auto", False

    def noise(self, size: Floats, counts: Floats, dof: Floats, variance: Floats, scatter: Floats) -> Noise:
        return fit_noise(size, counts, dof, variance, scatter, self.limits)

    def move_cut(self, clients: Floats) -> Floats:
        return np.minimum(ratio(2, clients - 1, 1.0), 1.0)

    def fit(self, moments: Moments) -> Model:
        present = moments.counts > 0
        screen, flagged = _screened(moments, present, moments.dof > 0)
        used = present & ~flagged
        limited = Auto((float(moments.counts.min(where=used, initial=2**53)), float(moments.counts.max())))
        fits = [_fit_apart(block, used[:, span], limited) for span, block in moments.column_blocks()]
        model, scale = _join_columns([fit[0] for fit in fits]), np.concatenate([fit[1] for fit in fits])
        if (
            len(moments.deviations)
            and moments.evidence.estimated
            and moments.width <= recipe.MOST_JOINT_COLUMNS
            and model.clients.min() >= recipe.fewest_joint_clients(moments.width)
        ):
            model = replace(model, joint=fit_joint(moments, flagged, model, scale))
        return replace(model, screen=screen)


ESTIMATORS: dict[str, Estimator] = {each.name: each for each in (Auto(), Reml())}
