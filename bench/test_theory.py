"""Estimators, regrets, bounds and planners, each small and then large."""

import fedshrink as fs
import numpy as np
import pytest
from fedshrink import bounds, estimators, protocols, regret, simulation

LIMIT = fs.LocalPrivacy(1.0)


def on_data(estimator):
    def prepare(dim):
        x = np.random.default_rng(1).normal(size=(10, dim))
        return lambda: estimator(x)

    return prepare


def on_sizes(function, **options):
    return lambda dim: lambda: function(users=1000, dim=dim, **options)


def users_needed(kind, risk):
    return lambda dim: lambda: protocols.users_needed(kind(dim), LIMIT, risk)


MODEL = {"noise_var": 0.1, "population_var": 1.0}
CALLS = {
    "james_stein": on_data(lambda x: estimators.james_stein(x, 0.1)),
    "hierarchical_james_stein": on_data(lambda x: estimators.hierarchical_james_stein(x, 0.1)),
    "own_sample": on_data(lambda x: estimators.own_sample(x, x, 0.1, 0.1)),
    "regret of eq. 8": on_sizes(regret.hierarchical_james_stein, prior_var=1.0, **MODEL),
    "regret of own_sample": on_sizes(regret.own_sample, channel_var=0.1, **MODEL),
    "personalized_regret": on_sizes(bounds.personalized_regret, bits=64, **MODEL),
    "distribution_risk": on_sizes(bounds.distribution_risk, constraint=LIMIT),
    "plan_scheme": lambda dim: lambda: simulation.plan_scheme(simulation.Setting(1000, 10, dim), bits=2),
    "users_needed, Bernoulli": users_needed(protocols.Bernoulli, 1.0),
    "users_needed, Gaussian": users_needed(protocols.Gaussian, 1.0),
    "users_needed, Distribution": users_needed(protocols.Distribution, 0.01),
    "users_needed, Uniformity": users_needed(protocols.Uniformity, 0.1),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dim", [16, 100_000])
def test_call(timed, dim, name):
    timed(f"one call at dim = {dim:,}", name, CALLS[name](dim))
