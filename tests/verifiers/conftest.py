from functools import cache

import pytest


@pytest.fixture(scope="session")
def tiny_reward(tmp_path_factory):
    """The folder of a tiny model in the given format, saved once."""
    from tests.verifiers import tiny

    @cache
    def folder(format_, kind=None, **settings):
        return tiny.save(tmp_path_factory.mktemp("model"), format_, kind, **settings)

    return folder
