"""Case mix: moves each group's mean to what it would be at the overall mix of records."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedshrink._base.arrays import Floats, group_sums, ratio, zeros_view
from fedshrink.summaries import CaseMix, Counts, Deviations, Moments


def within_dof(moments: Moments, mix: CaseMix) -> Counts:
    """The degrees of freedom behind each client's rows of the `mix`."""
    return np.asarray(np.maximum(moments.counts - 1, 0) * ~mix.withheld_by())


@dataclass(frozen=True)
class Adjustment:
    """The effects of records' covariates.

    Attributes:
        covariance: That of the coefficients' errors.
        overall: Each term's mean over all the fitted records.
        intercept_cov: The covariance of each coefficient's error with that of the intercept.
    """

    coefficients: Floats
    covariance: Floats
    overall: Floats
    intercept_cov: Floats

    @classmethod
    def none(cls, columns: int) -> Self:
        """No adjustment."""
        return cls(
            np.empty((0, columns)), np.empty((0, 0, columns)), np.empty((0, columns)), np.empty((0, columns))
        )

    def __bool__(self) -> bool:
        return len(self.coefficients) > 0

    def applied(self, moments: Moments, mix: CaseMix) -> Moments:
        """The moments of the records less their covariates' effects."""
        means = moments.means - np.einsum("gtc,tc->gc", mix.means - self.overall, self.coefficients)
        residuals = mix.rows[:, -1] - np.einsum("rtc,tc->rc", mix.rows[:, :-1], self.coefficients)
        dof = within_dof(moments, mix)
        # Exact rows are records, which line up across the columns. Coded ones do not.
        lined_up = len(moments.deviations) and not moments.coded
        return replace(
            moments,
            means=means,
            sample_var=ratio(group_sums(residuals**2, mix.owners, len(moments)), dof),
            dof=dof,
            spread_channel_var=zeros_view(means.shape),
            deviations=replace(moments.deviations, rows=residuals)
            if lined_up
            else Deviations.none(moments.width),
        )

    def error_var(self, mix: CaseMix) -> Floats:
        """The variance that the coefficients' errors add to each adjusted mean."""
        gaps = mix.means - self.overall
        variance = np.einsum("gac,gac->gc", np.einsum("abc,gbc->gac", self.covariance, gaps), gaps)
        return np.asarray(np.maximum(variance, 0.0))
