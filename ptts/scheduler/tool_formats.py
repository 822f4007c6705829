"""One model's tool formats. Making one renders the chat template many times, so they are kept."""

from collections.abc import Sequence

from ptts.core.engine import PromptFormat
from ptts.core.tool_format import ToolFormat
from ptts.core.tools import ToolSpec
from ptts.runtime.tools.delivery import Delivery, delivery_for
from ptts.runtime.tools.options import ToolOptions

# Under `fuse`, each problem may have a list of tools of its own.
_MOST_KEPT = 64


class ToolFormats:
    def __init__(self, format: PromptFormat) -> None:
        self._format = format
        self._kept: dict[tuple[str | None, ...], ToolFormat] = {}

    def of(
        self, name: str | None, specs: Sequence[ToolSpec], options: ToolOptions
    ) -> tuple[ToolFormat, Delivery]:
        """A solver's tools do not change, so their names tell them apart."""
        if (format := self._kept.get(key := (name, *(spec.name for spec in specs)))) is None:
            if len(self._kept) >= _MOST_KEPT:
                self._kept.clear()
            format = self._kept[key] = self._format.tool_format(name, specs)
        return format, delivery_for(options, format)
