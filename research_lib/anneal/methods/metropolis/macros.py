"""The macros that the Metropolis kernels are built with. Each new set of values costs a build."""

from typing import Any

import numpy as np

from ... import tuning
from ...encoding.arrays import LIMITS, MAX_LANES, Encoding, Integers
from .thresholds import METROPOLIS, TABLE_BITS, Rule


def _uniform_value(couplings: Integers) -> int:
    """The value that all couplings have, or 0. Small ones only, as each needs its own build."""
    first = int(couplings[0]) if len(couplings) else 0
    return first if abs(first) <= 2 and (couplings == first).all() else 0


def width_macros(
    couplings: np.dtype[Any], fields: np.dtype[Any], largest: int, lanes: int
) -> dict[str, object]:
    return {
        "ROW_SUM": "COUPLING" if 4 * largest <= LIMITS[couplings] else "FIELD",
        "COUPLING": f"i{8 * couplings.itemsize}",
        "FIELD": f"i{8 * fields.itemsize}",
        "FIELD_LIMIT": f"{LIMITS[fields]}.0f",
        "TABLE_BITS": TABLE_BITS,
        "LANES": lanes,
        "EXACT": 0,
    }


def _plain_macros(
    couplings: np.dtype[Any], fields: np.dtype[Any], largest: int, lanes: int
) -> dict[str, object]:
    return width_macros(couplings, fields, largest, lanes) | {
        "PARTIAL": f"i{min(64, 16 * fields.itemsize)}",
        "PARTIAL_TERMS": 256 if fields.itemsize == 1 else 65536,
        **dict.fromkeys(["UNIFORM", "LOOK_AHEAD", "TEMPERED", "SCALED", "RANDOM_ORDER"], 0),
    }


def sparse_macros(dtype: np.dtype[Any]) -> dict[str, object]:
    """For couplings and fields of one type."""
    return _plain_macros(dtype, dtype, LIMITS[dtype], MAX_LANES)


def kernel_macros(encoding: Encoding, lanes: int, rule: Rule = METROPOLIS) -> dict[str, object]:
    couplings, fields = encoding.couplings.dtype, encoding.bias.dtype
    # Where it makes no difference, the largest coupling must not cost another build.
    largest = encoding.largest if encoding.is_dense or couplings != fields else LIMITS[couplings]
    outgrows_cache = lanes > 1 and 4 * lanes * encoding.n > tuning.CACHE_BYTES
    return _plain_macros(couplings, fields, largest, lanes) | {
        "UNIFORM": 0 if encoding.is_dense else _uniform_value(encoding.couplings.data),
        "LOOK_AHEAD": tuning.LOOK_AHEAD if outgrows_cache else 0,
        "EXACT": int(rule.exact_dense if encoding.is_dense else rule.exact_sparse),
        "RANDOM_ORDER": int(rule.random_order),
    }
