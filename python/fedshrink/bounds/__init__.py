"""Lower bounds, and the tools behind them.

A `Bound` is certified, constants included, and is a float. A `Rate` gives only an order of growth,
and is not. Both say which classes of protocol they cover. An argument of the wrong type raises TypeError.
"""

from fedshrink.bounds._contraction import (
    Interval,
    sdpi_binary_symmetric,
    sdpi_chi2,
    sdpi_erasure,
    sdpi_gaussian,
    sdpi_gaussian_tv,
    sdpi_kl,
    sdpi_product,
    sdpi_tv,
)
from fedshrink.bounds._fisher import (
    fisher_trace_cap,
    gaussian_trace_cap,
    quantized_fisher,
    quantized_gaussian_fisher,
    van_trees,
)
from fedshrink.bounds._personalized import (
    PaperParameters,
    constrained_regret_rate,
    fano_regret,
    le_cam_regret,
    minimax_regret,
    paper_parameters,
    personalized_regret,
    regret_rate,
)
from fedshrink.bounds._reductions import assouad, fano, hellinger_rate, le_cam
from fedshrink.bounds._results import Bound, ProtocolClass, Rate, Side
from fedshrink.bounds._risks import (
    bernoulli_risk,
    distribution_risk,
    distribution_risk_rate,
    gaussian_risk,
    mean_risk_rate,
    product_bernoulli_risk,
    sdpi_bernoulli_risk,
)
from fedshrink.bounds._uniformity import (
    message_law,
    paninski,
    paninski_chi2,
    uniformity_error,
    uniformity_users,
    uniformity_users_rate,
)

__all__ = [
    "Bound",
    "Interval",
    "PaperParameters",
    "ProtocolClass",
    "Rate",
    "Side",
    "assouad",
    "bernoulli_risk",
    "constrained_regret_rate",
    "distribution_risk",
    "distribution_risk_rate",
    "fano",
    "fano_regret",
    "fisher_trace_cap",
    "gaussian_risk",
    "gaussian_trace_cap",
    "hellinger_rate",
    "le_cam",
    "le_cam_regret",
    "mean_risk_rate",
    "message_law",
    "minimax_regret",
    "paninski",
    "paninski_chi2",
    "paper_parameters",
    "personalized_regret",
    "product_bernoulli_risk",
    "quantized_fisher",
    "quantized_gaussian_fisher",
    "regret_rate",
    "sdpi_bernoulli_risk",
    "sdpi_binary_symmetric",
    "sdpi_chi2",
    "sdpi_erasure",
    "sdpi_gaussian",
    "sdpi_gaussian_tv",
    "sdpi_kl",
    "sdpi_product",
    "sdpi_tv",
    "uniformity_error",
    "uniformity_users",
    "uniformity_users_rate",
    "van_trees",
]
