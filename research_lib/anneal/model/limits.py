"""Sizes past which input is refused, before memory is taken for it."""

MAX_VARIABLES = 50_000_000
MAX_COUPLINGS = 1_000_000_000  # both triangles must be countable in 32 bits
MAX_FILE_BYTES = 2**30  # unpacked; a plain .npy file is mapped, and has no such limit


def check_variables(n: int) -> None:
    if n > MAX_VARIABLES:
        raise ValueError(f"{n:,} variables is past the size limit of {MAX_VARIABLES:,}")
