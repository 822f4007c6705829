"""Bytes to text, in the encodings that people's programs save in."""

import codecs
import io
import logging
import re
from typing import IO

from ptts.core.errors import UsageError

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_UTF8_BEYOND_ASCII = re.compile("[^\x00-\x7f\udc80-\udcff]")
# What other encodings look like when read as Windows-1252: whole words of accented letters
# (Cyrillic, Chinese), an accented capital inside a word (Mac Roman), or bytes that it lacks.
_NOT_WESTERN = re.compile("[À-ÖØ-öø-ÿ]{4}|[^\x00-\x7f]{6}|[a-z][À-ÖØ-ÞŽŠŒŸ‡]|\ufffd")

log = logging.getLogger("ptts")


class Text:
    """Reads UTF-8, UTF-16, UTF-32 and Windows-1252, with any line ending turned into `\\n`."""

    def __init__(self, file: IO[bytes], name: str, warned: set[str]) -> None:
        self.name = name
        self._warned = warned
        self._encoding = _encoding(file.read(64))
        file.seek(0)
        errors = "surrogateescape" if self._encoding == "utf-8-sig" else "strict"
        self._stream = io.TextIOWrapper(file, self._encoding, errors)
        self._line = 1

    def rewind(self) -> None:
        self._stream.seek(0)
        self._line = 1

    def read(self, size: int, *, one_line: bool = False) -> str:
        try:
            text = self._stream.readline(size) if one_line else self._stream.read(size)
        except UnicodeError as error:
            encoding = self._encoding.upper()
            raise UsageError(f"{self.name}: not valid {encoding}; is it cut short?") from error
        if not text.isascii() and _NOT_UTF8.search(text):
            lines = enumerate(text.split("\n"), self._line)
            text = "\n".join(self._as_windows_1252(line, number) for number, line in lines)
        self._line += text.count("\n")
        return text

    def _as_windows_1252(self, line: str, number: int) -> str:
        if not _NOT_UTF8.search(line):
            return line
        decoded = line.encode("utf-8", "surrogateescape").decode("cp1252", "replace")
        if "\0" in line or _UTF8_BEYOND_ASCII.search(line) or _NOT_WESTERN.search(decoded):
            raise UsageError(
                f"{self.name}, line {number}: neither UTF-8 nor Windows-1252 text. "
                "Save the file as UTF-8."
            )
        if "encoding" not in self._warned:
            self._warned.add("encoding")
            log.warning("Line %d of the input is not UTF-8: reading it as Windows-1252.", number)
        return decoded


def _encoding(head: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    # A file starts with ASCII, in which every other byte of UTF-16 is zero.
    even, odd = head[0:8:2], head[1:8:2]
    if odd and all(even) and not any(odd):
        return "utf-16-le"
    return "utf-16-be" if odd and all(odd) and not any(even) else "utf-8-sig"
