"""Useful groups a second: refilling and oversampling, against plain sampling and filtering."""

from functools import partial

from harness import arguments, in_this_process, print_rate, problems_of

import ptts

WAYS = {"filter": {}, "refill=2": {"refill": 2}, "oversample=2": {"oversample": 2}}


def main() -> None:
    args = arguments(problems=10, n=4, max_tokens=256)
    answers = {problem.question.text: problem.answer for problem in problems_of(args)}

    def useful(way: dict[str, int], questions: list[str], n: int, max_tokens: int) -> int:
        problems = [{"problem": each, "answer": answers.get(each)} for each in questions]
        groups = solver.rollouts(problems, n=n, max_tokens=max_tokens, **way)
        return sum(group.useful for group in groups)

    with ptts.Solver(args.model, engine="vllm", seed=args.seed) as solver:
        rounds = in_this_process(args, {name: partial(useful, way) for name, way in WAYS.items()})
    for name in list(WAYS)[1:]:
        print_rate(rounds, name, "filter", "useful groups")


if __name__ == "__main__":
    main()
