"""Reads a population of format 1, and migrates it to today's model."""

from dataclasses import replace

import numpy as np

from fedshrink._base.arrays import Floats
from fedshrink.formats._document import Document
from fedshrink.formats._interfaces import StoredPopulation
from fedshrink.model import Adjustment, Center, Joint, Model, Noise, Outcome, Prior, Screen
from fedshrink.structure import Structure

_MOST_JOINT_COLUMNS = 32


def _prior(between_var: Floats, between_se: Floats, typical_var: Floats, clients: Floats) -> Prior:
    """The doubt about the spread, as if every client had been a typical one. Format 1 has no tail."""
    unit = np.maximum(np.maximum(typical_var, between_var), 1e-300)
    best, noise = between_var / unit, np.maximum(1 - between_var / unit, 1e-12)
    free = np.maximum(clients - 1, 1.0)

    # A spread of zero hides how far the means fell short of their noise. This is the usual shortfall.
    seen = np.where(best > 0, 1.0, np.maximum(1 - np.sqrt(4 / np.pi / free), 0.1))

    def profile(value: Floats) -> tuple[Floats, Floats]:
        total = value + noise
        # A prior that is flat in the root of the spread comes nearest to the answers of release 0.1.
        return free * (np.log(total) + seen / total) + np.log(value + 1e-300), total

    return Prior.around(
        best, np.minimum(between_se, 2 * unit) / unit, clients, profile, np.zeros_like(unit)
    ).in_units(np.sqrt(unit))


def read_population(stored: Document) -> StoredPopulation:
    """The population in a document."""
    columns = stored.names("columns")
    each = (len(columns),)

    def variance(name: str, null: float | None = None) -> Floats:
        return stored.array(name, each, 0.0, 1e285, null=null)

    def covariance(name: str, most: float) -> Floats:
        matrix = stored.array(name, each * 2, -most, most)
        std = np.sqrt(np.abs(np.diag(matrix))) + 1e-150
        if (
            len(columns) > _MOST_JOINT_COLUMNS
            or np.any(np.abs(matrix) > 1.001 * np.outer(std, std))
            or np.linalg.eigvalsh(matrix / np.outer(std, std))[0] < -1e-6
        ):
            raise stored.damaged(f"{name} is not a covariance of at most {_MOST_JOINT_COLUMNS} columns")
        return matrix

    noise = replace(Noise.constant(np.full(each, np.nan)), source="se")
    dof = stored.array("noise_dof", each, 0.5, null=np.inf)
    fewest, most, joint = np.ones(each), np.ones(each), None
    if stored.field("noise_var") is not None:
        fewest[:], most[:] = stored.array("noise_counts", (2,), 1.0, 2.0**53)
        exponent, source = (
            stored.array("noise_exponent", each, -2.0, 2.0),
            "known" if np.isinf(dof).all() else "records",
        )
        noise = Noise(
            variance("noise_var"), exponent, fewest, most, dof, np.ones(each), np.zeros(each), source
        )
    elif np.isfinite(dof).any():
        raise stored.damaged("noise_dof is given, but not noise_var")
    if stored.field("between_cov") is not None:
        joint = Joint.from_matrices(
            covariance("between_cov", 1e285),
            covariance("noise_corr", 1.001),
            variance("between_cov_error_var"),
            variance("typical_var"),
        )
    clients, typical_var = stored.array("clients", each, 1.0, 2.0**53), variance("typical_var")
    model = Model(
        estimator=stored.choice("estimator", ("auto", "reml")),
        center=Center.constant(stored.array("mean", each, -1e141, 1e141), typical_var / clients),
        prior=_prior(variance("between_var"), variance("between_se"), typical_var, clients),
        noise=noise,
        outcome=Outcome.unbounded(len(columns)),
        screen=Screen(
            stored.array("screen_center", each, -1e141, 1e141),
            variance("screen_spread_var", np.inf),
            variance("screen_noise_var", np.inf),
        ),
        adjustment=Adjustment.none(len(columns)),
        clients=clients,
        typical_var=typical_var,
        joint=joint,
    )
    return StoredPopulation(columns, model, Structure.none(), stored.integer("round", 0, 2**62), stored)
