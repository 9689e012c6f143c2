"""How every command tells the user of a problem."""

import sys


def complain(message: object) -> None:
    """`print` may write a line's end separately, and then the lines of several ranks mix."""
    sys.stderr.write(f"research-lib: {message}\n")
    sys.stderr.flush()
