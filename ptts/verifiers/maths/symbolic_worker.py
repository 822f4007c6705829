"""Reads a pair of answers from each line of its input, and writes whether they are equivalent."""

import json
import signal
import sys


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    from math_verify import parse, verify

    def equivalent(first: str, second: str) -> bool:
        a, b = (parse(f"\\boxed{{{answer}}}", parsing_timeout=None) for answer in (first, second))
        return bool(verify(a, b, timeout_seconds=None) or verify(b, a, timeout_seconds=None))

    equivalent("x", "y")  # the first call is slow, and must not count against a limit
    print("ready", flush=True)
    for line in sys.stdin:
        print(json.dumps(equivalent(*json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
