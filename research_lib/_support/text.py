"""Text from outside: the bytes of a file, and names that are to be shown."""

import re

# Control characters, halves of surrogate pairs, and the two code points that XML also forbids.
_UNFIT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def decode(content: bytes, otherwise: str) -> str:
    """The text in whichever form of Unicode it is valid, or else in the encoding `otherwise`.

    A choice among legacy encodings would rest on statistics, which misread short files.
    """
    import chardet

    found = chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=_UNICODE, no_match_encoding=None
    )
    return content.decode(found["encoding"] or otherwise, errors="replace")


def printable(name: object) -> str:
    """The name, made fit for a terminal, an SVG or a figure."""
    return _UNFIT.sub(lambda found: " " if found[0].isspace() else "\ufffd", str(name))
