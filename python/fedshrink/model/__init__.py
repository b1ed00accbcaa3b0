"""The statistics: arrays in, arrays out. It knows no labels, tables, bytes or printing."""

from fedshrink.model._fitting import ESTIMATORS, Estimator
from fedshrink.model._model import Joint, Model
from fedshrink.model._noise import Noise, UnknownNoise, pooled_variance
from fedshrink.model._screen import Screen

__all__ = ["ESTIMATORS", "Estimator", "Joint", "Model", "Noise", "Screen", "UnknownNoise", "pooled_variance"]
