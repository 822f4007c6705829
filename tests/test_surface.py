from pathlib import Path

from tests.surface import surface


def facts(parts_by_name):
    return {(name, part) for name, parts in parts_by_name for part in ["", *parts]}


def pinned():
    lines = Path(__file__).with_name("surface.txt").read_text().splitlines()
    return facts((name, parts.split()) for name, parts in (line.split(" |") for line in lines))


def test_nothing_that_was_offered_has_gone():
    assert pinned() - facts(surface().items()) == set()


def test_nothing_is_offered_by_accident():
    assert facts(surface().items()) - pinned() == set()
