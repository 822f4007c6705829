"""A cell's output, which is cut while it is read."""

import codecs
import os
import re
import sys

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{9,16}\b")


class Printed:
    def __init__(self, characters: int) -> None:
        self.bytes = 0
        self._half = characters // 2
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head = self._tail = ""
        self._left_out = 0

    def add(self, data: bytes) -> None:
        self.bytes += len(data)
        text = self._decoder.decode(data)
        room = self._half - len(self._head)
        self._head, tail = self._head + text[:room], self._tail + text[room:]
        self._left_out += max(len(tail) - self._half, 0)
        self._tail = tail[-self._half :]

    def text(self) -> str:
        """Without what differs between runs and machines."""
        gap = f"\n[... {self._left_out:,} characters left out ...]\n" if self._left_out else ""
        text = _ADDRESS.sub("", self._head + gap + self._tail)
        for folder in sorted(sys.path, key=len, reverse=True):
            text = text.replace(folder + os.sep, "")
        # A cell's value or error follows a null, and starts on a line of its own.
        return re.sub(r"\n?\0", "\n", text.removeprefix("\0")).rstrip()
