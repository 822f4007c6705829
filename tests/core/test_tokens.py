from hypothesis import given
from hypothesis import strategies as st

from ptts.core.tokens import Tokens

END = 256


def decode(ids):
    """A byte a token, so that characters span tokens. A leading space is dropped."""
    ids = list(ids[:-1] if ids and ids[-1] == END else ids)
    data = b"".join(b"<end>" if id_ == END else bytes([id_]) for id_ in ids)
    return data.decode(errors="replace").removeprefix(" ")


@given(st.lists(st.text("a é\n漢😀", max_size=9), max_size=4), st.lists(st.integers(0, 60)))
def test_text_that_is_decoded_bit_by_bit_is_that_of_the_whole(texts, lengths):
    tokens = Tokens(decode, None)
    for text in texts:
        tokens.insert([*text.encode(), END])
    for length in (min(length, len(tokens.ids)) for length in lengths):
        assert (
            tokens.text(length) == tokens.head(length).text(length) == decode(tokens.ids[:length])
        )
