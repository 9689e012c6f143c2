"""The settings of a run, and the YAML files that hold them. Importing this loads no back end."""

from .checks import is_weights_file, real, whole
from .settings import Config, as_json, checked, completed

__all__ = ["Config", "as_json", "checked", "completed", "is_weights_file", "real", "whole"]
