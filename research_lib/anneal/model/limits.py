"""Sizes past which input is refused, before memory is taken for it."""

MAX_VARIABLES = 50_000_000
MAX_COUPLINGS = 1_000_000_000  # both triangles must be countable in 32 bits
MAX_INTEGER = 2**40  # the size of an integer variable
MAX_PLACES = 20_000  # cities or facilities, whose distances are held as a whole matrix
MAX_FILE_BYTES = 2**30  # unpacked; a plain .npy file is mapped, and has no such limit


def check_variables(n: int) -> None:
    if n > MAX_VARIABLES:
        raise ValueError(f"{n:,} variables is past the size limit of {MAX_VARIABLES:,}")


def check_places(n: int) -> None:
    if n > MAX_PLACES:
        raise ValueError(f"{n:,} cities or places is past the size limit of {MAX_PLACES:,}")
