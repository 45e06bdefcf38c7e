import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctsyn_core.evaluation.plots.labels import MAX_TICK_LENGTH, shorten_labels, wrap_title

QUESTION = "How satisfied are you with"


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Age", f"{QUESTION} the wifi?", f"{QUESTION} your tutor?"], ["Age", "How…the wifi?", "How…your tutor?"]),
        (["An unusually long and lonely name"], ["An unusually long and l…"]),
        (["daily_average_temperature_min", "daily_average_temperature_max"], ["daily_…min", "daily_…max"]),
    ],
)
def test_shared_words_are_omitted_first(labels, expected):
    assert shorten_labels(labels) == expected


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.lists(st.sampled_from(["satisfaction ", "with ", "満足度について", "x"])).map("".join), unique=True))
def test_shortened_labels_are_distinct_and_short(labels):
    texts = shorten_labels(labels)
    assert len(set(texts)) == len(labels)
    assert all(len(text) <= MAX_TICK_LENGTH + len(" (99)") for text in texts)


def test_overlong_title_keeps_its_end():
    assert wrap_title(f"{QUESTION} " * 9 + "the wifi?").endswith("wifi?")
