"""A population's document in format 2."""

from typing import Any

import numpy as np

from fedshrink._base.arrays import Floats
from fedshrink.formats._document import Document
from fedshrink.formats._interfaces import StoredPopulation
from fedshrink.formats.v2._joint import joint_fields, read_joint
from fedshrink.formats.v2._structure import read_structure, structure_fields
from fedshrink.model import Model, Noise, Outcome, Prior, Screen

_MOST_VARIANCE, _MOST_VALUE = 1e295, 1e147


def population_fields(population: StoredPopulation) -> dict[str, Any]:
    """What the document stores."""
    model = population.model
    prior, noise, outcome = model.prior, model.noise, model.outcome
    return (
        {
            "columns": population.columns,
            "estimator": model.estimator,
            "round": population.round,
            "clients": model.clients,
            "typical_var": model.typical_var,
            "between_var": prior.between_var,
            "tail_share": prior.tail_share,
            "spread_values": prior.values,
            "spread_weights": prior.weights,
            "spread_growth": prior.growth,
            "noise_source": noise.source,
            "noise_var": noise.variance if noise.known else None,
            "noise_exponent": noise.exponent,
            "noise_counts": np.array([noise.fewest, noise.most]),
            "noise_dof": noise.dof,
            "noise_trust": noise.trust,
            "noise_hidden_var": noise.hidden_var,
            "support": outcome.support,
            "variance_power": outcome.power,
            "level": outcome.level,
            "mean_variance": outcome.mean_variance,
            "least_level": outcome.least,
            "screen_center": model.screen.center,
            "screen_spread_var": model.screen.spread_var,
            "screen_noise_var": model.screen.noise_var,
        }
        | joint_fields(model.joint)
        | structure_fields(population.structure, model.center, model.adjustment)
    )


def _read_prior(stored: Document, width: int) -> Prior:
    values = stored.array("spread_values", None, 0.0, _MOST_VARIANCE)
    if (
        values.ndim != 2
        or values.shape[1] != width
        or not 0 < len(values) <= 100
        or (np.diff(values, axis=0) < 0).any()
    ):
        raise stored.damaged(
            "spread_values must have from 1 to 100 rising rows, with an entry for each column"
        )
    weights = stored.array("spread_weights", values.shape, 0.0, 1.001)
    if (np.abs(weights.sum(0) - 1) > 1e-6).any():
        raise stored.damaged("spread_weights must add up to 1")
    return Prior(
        stored.array("between_var", (width,), 0.0, _MOST_VARIANCE),
        stored.array("tail_share", (width,), 0.0, 0.99),
        values,
        weights,
        stored.array("spread_growth", values.shape, 0.0, 1e12),
    )


def _read_noise(stored: Document, each: tuple[int]) -> Noise:
    dof = stored.array("noise_dof", each, 0.5, null=np.inf)
    source = stored.choice("noise_source", ("records", "known", "se", "exposure"))
    if (stored.field("noise_var") is None) != (source == "se"):
        raise stored.damaged("noise_var must be null just if the noise was told by standard errors")
    fewest, most = stored.array("noise_counts", (2, *each), 1.0, 2.0**53)
    return Noise(
        np.full(each, np.nan)
        if stored.field("noise_var") is None
        else stored.array("noise_var", each, 0.0, _MOST_VARIANCE),
        stored.array("noise_exponent", each, -2.0, 2.0),
        fewest,
        most,
        dof,
        stored.array("noise_trust", each, 0.0, 1.0),
        stored.array("noise_hidden_var", each, 0.0, _MOST_VARIANCE),
        source,
    )


def read_population(stored: Document) -> StoredPopulation:
    """The population in a document."""
    columns = stored.names("columns")
    each = (len(columns),)

    def variance(name: str, null: float | None = None) -> Floats:
        return stored.array(name, each, 0.0, _MOST_VARIANCE, null=null)

    structure, center, adjustment = read_structure(stored, len(columns))
    model = Model(
        estimator=stored.choice("estimator", ("auto", "reml", "coded reml")),
        center=center,
        adjustment=adjustment,
        prior=_read_prior(stored, len(columns)),
        noise=_read_noise(stored, each),
        outcome=Outcome(
            stored.array("support", each, 0, 2).astype(np.int8),
            stored.array("variance_power", each, 0.0, 2.0),
            stored.array("level", each, 0.0, _MOST_VALUE),
            variance("mean_variance"),
            stored.array("least_level", each, 0.0, _MOST_VALUE),
        ),
        screen=Screen(
            stored.array("screen_center", each, -_MOST_VALUE, _MOST_VALUE),
            variance("screen_spread_var", np.inf),
            variance("screen_noise_var", np.inf),
        ),
        clients=stored.array("clients", each, 1.0, 2.0**53),
        typical_var=variance("typical_var"),
        joint=read_joint(stored, len(columns)),
    )
    if structure.roles.weights and model.noise.source not in ("records", "known"):
        raise stored.damaged("only records can have weights")
    return StoredPopulation(columns, model, structure, stored.integer("round", 0, 2**62))
