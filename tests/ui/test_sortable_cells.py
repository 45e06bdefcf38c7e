import re
from html import unescape

import pandas as pd
import pytest

from ctsyn_core.ui.views.sortable_cells import make_sortable


@pytest.mark.parametrize(
    "ascending_cells",
    [
        ["-3", "9", "10", "100"],
        ["", "NA", "2,5", "2,50", "10,25", "1.200,00"],
        ["$9.50", "$80.00", "$1,200.00"],
        ["007", "012", "100"],
        ["<b>a</b>", "apple", "pear"],
        ["1000000000000000001", "1000000000000000002"],
    ],
)
def test_cells_sort_by_value_and_keep_their_text(ascending_cells):
    styler = make_sortable(pd.DataFrame({"value": ascending_cells}))
    assert styler.data["value"].is_monotonic_increasing
    assert [unescape(text) for text in re.findall(r"<td[^>]*>(.*)</td>", styler.to_html())] == ascending_cells
