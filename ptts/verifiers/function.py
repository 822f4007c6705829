from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ptts.core.errors import PttsError, UsageError, describe
from ptts.core.options import option
from ptts.runtime.context import Context
from ptts.runtime.plugins import Verifier
from ptts.runtime.trace import Trace
from ptts.verifiers.steps import Reduction, reduce_steps


@dataclass(frozen=True)
class FunctionVerifier(Verifier):
    """A plain or async function of the problem's text and a response, thinking included."""

    function: Callable[[str, str], Any]
    reduce: Reduction | None = option(None, "set this if it gives a score for each step")

    async def score(self, ctx: Context, traces: Sequence[Trace]) -> list[Any]:
        calls = [(ctx.question.text, trace.text) for trace in traces]
        try:
            values = await ctx.call_function(self.function, calls)
        except Exception as error:
            raise PttsError(f"the verifier raised {describe(error)}") from error
        return [self._one_number(value) for value in values]

    def _one_number(self, value: Any) -> Any:
        if not isinstance(value, list | tuple) or not value:
            return value
        if self.reduce is None:
            raise UsageError(
                f"the verifier gave {len(value)} numbers for one response. If they are step "
                "scores, set verifier.reduce to last, min, product or mean."
            )
        return reduce_steps(value, self.reduce)
