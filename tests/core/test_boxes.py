import pytest

from ptts.core.boxes import find_boxes
from ptts.files.problems import as_problems
from ptts.graders.maths.extraction import MathsExtractor


@pytest.mark.parametrize(
    ("text", "contents"),
    [
        (r"\boxed{\frac{1}{2}} or \fbox {3}", [r"\frac{1}{2}", "3"]),
        (r"\boxed{\boxed{7}}", [r"\boxed{7}"]),
        (r"\boxed{x \boxed{7} and \boxed{\frac{1}{2}", [None, "7", None]),
        (r"\boxed{}", [""]),
        (r"\fboxsep, or \(\boxed\)", []),
    ],
)
def test_the_outermost_boxes_in_order(text, contents):
    assert [box.content for box in find_boxes(text)] == contents


@pytest.mark.parametrize(
    ("box", "content"),
    [
        (r"\fbox{12}", "12"),
        (r"\framebox{12}", "12"),
        (r"\boxed{\left\{ x \right.}", r"\left\{ x \right."),
        (r"\boxed 2", "2"),
        (r"\boxed \frac{1}{2}", r"\frac{1}{2}"),
        (r"\boxed\frac{1}{2}", r"\frac{1}{2}"),
    ],
)
def test_a_reference_and_a_reply_are_read_alike(box, content):
    text = f"We add them up, and so the sum is ${box}$, not 5."
    [problem] = as_problems([{"problem": "?", "solution": text}])
    assert problem.answer == MathsExtractor().find(text, truncated=False) == content
