"""A file's text, whatever its encoding."""

import codecs
import re

NPY_MAGIC = b"\x93NUMPY"
_FOREIGN = {
    b"PK\x03\x04": "a zip archive, .npz or workbook: save the matrix as CSV or .npy",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save the sheet as CSV",
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# What word processors and spreadsheets put in place of a minus or a space, and invisible marks.
_LOOKALIKES = {"\u2212": "-", "\xa0": " ", "\u202f": " ", "\ufeff": "", "\u200b": ""}


def clean_text(content: bytes) -> bytes:
    """As UTF-8 with plain line ends, spaces and minus signs."""
    for magic, description in _FOREIGN.items():
        if content.startswith(magic):
            raise ValueError(f"is {description}")
    if not content.isascii() or b"\0" in content:
        text = _decode(content)
        for lookalike, plain in _LOOKALIKES.items():
            text = text.replace(lookalike, plain)
        text = re.sub(r"\u2013(?=[\d.,])", "-", text)  # in a label, a dash is meant
        if "\0" in text:
            raise ValueError("is neither text nor a .npy array")
        content = text.encode()
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rstrip(b"\x1a")


def _decode(content: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return content.decode(encoding, errors="replace")
    if b"\0" in content[:2]:
        return content.decode("utf-16-le" if content[0] else "utf-16-be", errors="replace")
    try:
        return content.decode()
    except UnicodeDecodeError:
        # Only titles and labels can differ between the legacy encodings.
        return content.decode("cp1252", errors="replace")
