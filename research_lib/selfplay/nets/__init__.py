"""The default net, calling any net as HandyRL does, files of weights, and copies in NumPy."""

from .calling import NetSource, as_tensors, call, first_hidden, log_policy
from .devices import CPU
from .perceptron import Perceptron

__all__ = ["CPU", "NetSource", "Perceptron", "as_tensors", "call", "first_hidden", "log_policy"]
