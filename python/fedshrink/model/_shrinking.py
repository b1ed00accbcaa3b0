"""The rule by which a population shrinks a client's mean."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from fedshrink._base.arrays import Flags, Floats, ratio, zeros_view
from fedshrink.model import _recipe as recipe
from fedshrink.model._allowance import Allowance
from fedshrink.model._center import Design
from fedshrink.model._posterior import Posterior
from fedshrink.summaries import Moments, Support

if TYPE_CHECKING:
    from fedshrink.model._model import Model


@dataclass(frozen=True)
class Seen:
    """A block of clients, as a population sees them before it shrinks them."""

    moments: Moments
    present: Flags
    noise_var: Floats
    trust: Floats | float
    hidden_var: Floats | float
    center: Floats
    fit_var: Floats
    parent_var: Floats
    new_parent_var: Floats
    distances: Floats
    terms: int

    @classmethod
    def of(cls, model: "Model", moments: Moments, design: Design) -> Self:
        present, (center, fit_var, parent_var, new_parent_var) = (
            moments.counts > 0,
            model.center.predict(design),
        )
        center = model.outcome.plausible(center)
        noise_var = moments.evidence.of_means(moments.counts, model.noise.of_means)
        doubted = moments.evidence.fitted and (model.noise.trust < 1).any()
        return cls(
            moments,
            present,
            noise_var,
            model.noise.trust if doubted else 1.0,
            ratio(model.noise.hidden_var, moments.counts) if doubted else 0.0,
            center,
            fit_var,
            parent_var,
            new_parent_var,
            np.where(present, moments.means - center, 0.0),
            design.terms,
        )

    def moved(self, pull: Floats) -> Floats:
        return np.where(self.present, self.moments.means - pull * self.distances, self.center)

    def plain_posterior(self, model: "Model", pull: Floats, variance: Floats) -> Posterior:
        """The posterior of means that have no range and were not screened."""
        shape = pull.shape
        dof = model.noise.dof if self.moments.evidence.estimated else np.inf
        return Posterior(
            estimate=self.moved(pull),
            variance=variance,
            pull=pull,
            center=np.broadcast_to(self.center, shape),
            flagged=zeros_view(shape, bool),
            support=np.broadcast_to(np.int8(Support.REAL), shape),
            off_edge=zeros_view(shape),
            local=self.moments.means,
            dof=np.broadcast_to(dof, shape),
        )


def averaged(model: "Model", seen: Seen) -> Posterior:
    """The posterior, averaged over the values of the spread."""
    moments, noise_var, distances, outcome = seen.moments, seen.noise_var, seen.distances, model.outcome
    allowance, screened = Allowance.of(moments, outcome), model.screen.flags(moments)
    squares = allowance.squares(distances, seen.center, model.prior.between_var, noise_var)
    pull, pull_var = model.prior.pull(
        squares, noise_var, seen.fit_var, seen.new_parent_var, model.typical_var
    )
    # Stein's prior is improper for three groups or fewer, and then nothing moves.
    trust, kept = (model.clients > seen.terms + 2) * seen.trust, screened
    if screened.any():
        kept = screened & (distances**2 > recipe.KEPT_DISTANCE**2 * allowance.own_var)
        trust = trust * ~kept
    pull = np.where(seen.present, pull * trust, 1.0)
    variance = noise_var * (1 - pull) + pull**2 * seen.parent_var
    plain = seen.plain_posterior(model, pull, variance)
    estimate = plain.estimate
    if not seen.present.all():
        variance += ~seen.present * (
            model.prior.unseen_var(seen.fit_var, model.typical_var) + seen.new_parent_var
        )
    if model.joint is not None and moments.evidence.follows_counts:
        # A screened cell says nothing about the others, and hears nothing from them.
        move, narrowing = model.joint.correction(
            moments.counts * ~screened,
            distances,
            noise_var,
            pull,
            model.prior.between_var,
            model.typical_var,
        )
        estimate, variance = (
            outcome.moved_within(estimate, move * ~screened),
            variance * np.where(screened, 1.0, narrowing),
        )

    off_edge, expected_var = outcome.unseen_level(pull, noise_var, moments.counts), noise_var
    if outcome.power.any():
        relative = outcome.relative_variance(outcome.off_edges(estimate, off_edge))
        # Records outside the population's range do not follow its law.
        relative = np.where(moments.support > outcome.support, 1.0, relative)
        variance, expected_var = variance * relative, noise_var * relative
    # Records that vary more than their level explains widen their own interval.
    surplus = np.maximum(allowance.own_var - expected_var, 0.0) * (
        moments.dof / (moments.dof + recipe.POOLED_DOF)
    )
    variance += distances**2 * pull_var * trust + (1 - pull) ** 2 * surplus
    # Where the population does not speak for a client, its own records do.
    if (alone := (screened | (noise_var == 0)) & seen.present).any():
        variance = np.where(alone, np.maximum(noise_var, allowance.own_var), variance)
    variance = variance + seen.hidden_var
    support = np.maximum(outcome.support, moments.support)
    return replace(
        plain, estimate=estimate, variance=variance, flagged=kept, support=support, off_edge=off_edge
    )


def at_best_spread(model: "Model", seen: Seen) -> Posterior:
    """The rule of lme4 and metafor, which take the best spread for the true one."""
    between_var = model.prior.between_var + seen.new_parent_var
    pull = np.where(seen.present, ratio(seen.noise_var, between_var + seen.noise_var) * seen.trust, 1.0)
    known_var = np.where(seen.present, seen.noise_var * (1 - pull), between_var)
    return seen.plain_posterior(
        model, pull, known_var + seen.hidden_var + pull**2 * (seen.fit_var + seen.parent_var)
    )
