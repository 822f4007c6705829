import json

import ptts
from ptts.solver.plan import make_plan
from tests.scripted_tools import ScriptedTool, boxed, call, playing, turn
from tests.serve.test_api import ask, post, serving


def test_the_servers_tool_writes_once_and_its_output_is_not_the_reply(monkeypatch):
    monkeypatch.setattr("tests.serve.test_api.make_plan", lambda: make_plan("single"))
    engine, tool = playing([*turn(call("book")), *boxed(7)]), ScriptedTool("book", "booked")
    with ptts.Solver(engine=engine, tools=[tool]) as solver, serving(solver) as url:
        several = post(url, json.dumps({"model": "single", "messages": ask(), "n": 2}))
        assert (several.status_code, tool.started) == (400, [])
        assert "may write" in several.text
        [choice] = post(url).json()["choices"]
    assert (choice["message"]["content"], tool.started) == ("\\boxed{7}", [{}])
