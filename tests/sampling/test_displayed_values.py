import datetime as dt
import io

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from ctsyn_core.errors import CTSynError
from ctsyn_core.sampling.request import allocate_quotas, describe_conditions, list_classes, parse_where
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.files import read_table


@pytest.fixture(scope="module")
def codec():
    rng, file = np.random.default_rng(0), io.BytesIO()

    def draw_dates():
        return [dt.date(2024, 1, 1) + dt.timedelta(int(days)) for days in rng.integers(0, 365, 60)]

    columns = {
        "us": (draw_dates(), "mm/dd/yyyy"),
        "uk": (draw_dates(), r"[$-809]dd\/mm\/yy;@"),
        "local": (draw_dates(), 14),
        "rate": (rng.integers(1, 99, 60) / 100, "0%"),
        "price": (rng.integers(100, 900_000, 60) / 100, '"$"#,##0.00'),
        "store code": (rng.choice([12, 310], 60), "00000"),
        "ward": (["A|B", "A", "C|D", "North", "unsure"] * 12, None),
    }
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        for index, (name, (cells, code)) in enumerate(columns.items()):
            sheet.write_column(0, index, [name, *cells], workbook.add_format({"num_format": code or 0}))
    card = TableCard(subject="", columns={"ward": {"labels": {"North": "Cardiology"}, "missing": ["unsure"]}})
    return TableCodec.fit(read_table(file.getvalue()), card)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("us=03/01/2024..09/01/2024", "us is from 1 March 2024 to 1 September 2024"),
        ("uk=03/01/24..09/01/24", "uk is from 3 January 2024 to 9 January 2024"),
        ("local=03/25/2024|25/03/2024..|01.02.2024", "local is 25 March 2024, from 25 March 2024 or 1 February 2024"),
        ("us=..2024-03-01", "us is up to 1 March 2024"),
        ("rate=7%..50 %", "rate is from 7% to 50%"),
        ("rate=0.5", "rate is 50%"),
        ("price=$1,000.50..", "price is from 1000.5"),
        ("store code=00012", 'store code is "12"'),
        ("ward=cardiology", 'ward is "North" (Cardiology)'),
        ("ward=A|B|C|D", 'ward is "A|B" or "C|D"'),
        (r"ward=A|C\|D", 'ward is "A" or "C|D"'),
    ],
)
def test_condition_is_read_as_the_file_displays_it(codec, expression, expected):
    assert describe_conditions(codec, parse_where([expression], codec)) == [expected]


@pytest.mark.parametrize(
    ("where", "message"),
    [({"local": ("03/01/2024", None)}, "Write 2024-01-03 or 2024-03-01"), ({"price": "50%"}, "is not a number")],
)
def test_ambiguous_condition_raises_with_cause(codec, where, message):
    with pytest.raises(CTSynError, match=message):
        describe_conditions(codec, where)


def test_one_share_leaves_the_rest_to_the_other_classes(codec):
    feature = codec.feature_index.value_features["ward"]
    quotas = allocate_quotas(codec, {"ward": {"A": 0.7}}, 100, {})
    levels = codec.columns.features[feature].levels
    actual = [({levels[int(low)] for low, _ in conditions[feature]}, count) for conditions, count in quotas]
    assert actual == [({"A"}, 70), ({"A|B", "C|D", "North"}, 30)]
    assert [count for _, count in allocate_quotas(codec, {"store code": {12: 0.3, 310: 0.2}}, 100, {})] == [60, 40]


@pytest.mark.parametrize(
    ("others", "has_numeric_na", "is_class"),
    [
        (["North", "South"], True, False),
        (["North", "South"], False, False),
        (["ICU", "ER"], True, False),
        (["DE", "FR"], False, True),
        (["EMEA", "APAC"], True, True),
        (["North", ""], True, True),
    ],
)
def test_na_is_a_class_only_among_codes_or_beside_blanks(others, has_numeric_na, is_class):
    weights = ["NA" if has_numeric_na and index % 7 == 0 else str(50.5 + index * 7 % 13) for index in range(30)]
    codec = TableCodec.fit(pd.DataFrame({"area": [*others, "NA"] * 10, "kg": weights}), TableCard(subject=""))
    assert ("NA" in list_classes(codec, "area")) == is_class
    assert codec.card.columns["kg"].missing == (["NA"] if has_numeric_na else None)
