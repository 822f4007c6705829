"""An engine's throughput while traces wait a second for each tool call, against no wait.

The model decodes live, and its calls are forced: each problem has one trace, which makes a call
after every so many tokens. Problems reach their calls at different times, as real ones do.
"""

import argparse
import asyncio
from dataclasses import dataclass
from time import perf_counter

from harness import hardware, summary

import ptts
from ptts.engines import DEMO_MODEL

CALL = '\n<tool_call>\n{"name": "look_up", "arguments": {}}\n</tool_call>'


@dataclass(frozen=True)
class Calling(ptts.Strategy):
    calls: int
    stretch: int

    needs = ptts.Needs(("forks",))

    async def solve(self, ctx: ptts.Context) -> ptts.Choice:
        first = ctx.random.randint(1, self.stretch)
        [trace] = await ctx.wait(ctx.start(prefix="Once upon a time", limit=first))
        for left in reversed(range(self.calls)):
            limit = self.stretch if left else self.stretch - first + 1
            [trace] = await ctx.wait(ctx.fork(trace, suffix=CALL, limit=limit))
        return ptts.Choice.of(trace)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEMO_MODEL)
    parser.add_argument("--engine", default="vllm")
    parser.add_argument("--problems", type=int, default=64)
    parser.add_argument("--calls", type=int, default=2, help="of each trace")
    parser.add_argument("--stretch", type=int, default=32, help="tokens for each call")
    parser.add_argument("--seconds", type=float, default=1.0, help="that a call takes")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    wait = 0.0

    async def look_up() -> str:
        """Looks it up."""
        await asyncio.sleep(wait)
        return "Go on with the story."

    def throughput(solver: ptts.Solver, seconds: float, problems: int, tag: int) -> float:
        nonlocal wait
        wait, strategy = seconds, Calling(args.calls, args.stretch)
        # The tag keeps one run from finding another's tokens in the prefix cache.
        questions = [f"{tag}.{at}: Tell a long story." for at in range(problems)]
        began = perf_counter()
        results = solver.solve(questions, strategy, seed=0, temperature=0.7)
        took = perf_counter() - began
        if failed := [each for each in results if each.usage.tool_executions < args.calls]:
            raise SystemExit(f"a trace did not make its calls: {failed[0]}")
        tokens = sum(each.usage.generated_tokens for each in results)
        print(f"  a wait of {seconds:g} s: {tokens:,} tokens in {took:.1f} s", flush=True)
        return tokens / took

    tools = [ptts.tool(look_up, read_only=True)]
    with ptts.Solver(args.model, engine=args.engine, tools=tools, tool_format="hermes") as solver:
        print(f"{args.model}, {args.problems} problems, live on {args.engine} and {hardware()}")
        throughput(solver, 0, 1, 0)
        ratios = []
        for turn in range(args.rounds):
            waits = [0, args.seconds][:: -1 if turn % 2 else 1]
            rates = {
                seconds: throughput(solver, seconds, args.problems, 2 * turn + at + 1)
                for at, seconds in enumerate(waits)
            }
            ratios.append(rates[args.seconds] / rates[0])
    print(f"tokens a second with the wait, as a share of those without: {summary(ratios)}")


if __name__ == "__main__":
    main()
