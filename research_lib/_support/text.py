"""Names that come from users, made fit for a terminal, an SVG or a figure."""

import re

# Control characters, halves of surrogate pairs, and the two code points that XML also forbids.
_UNFIT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(name: object) -> str:
    return _UNFIT.sub(lambda found: " " if found[0].isspace() else "\ufffd", str(name))
