"""The default net, calling any net as HandyRL does, files of weights, and copies in NumPy."""

from .calling import HEADS, NetSource, as_tensors, by_name, call, first_hidden, log_policy
from .devices import CPU
from .perceptron import Perceptron

__all__ = [
    "CPU",
    "HEADS",
    "NetSource",
    "Perceptron",
    "as_tensors",
    "by_name",
    "call",
    "first_hidden",
    "log_policy",
]
