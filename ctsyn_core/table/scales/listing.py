"""The scales that a fit will find, for display before it runs."""

import pandas as pd

from ctsyn_core.table.blurring import blur_rare_quantities
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.scales.search import LevelScale, discover_scales


def list_scales(codec: TableCodec, rows: pd.DataFrame) -> list[LevelScale]:
    """Include those that the card switches off. Histories have scales only among a subject's constant columns."""
    people, features, values = codec.card.find_people(rows), codec.features, codec.encode(rows)
    target = None if people.has_repeats else codec.target_index
    if people.has_repeats:
        constants = [i for i, feature in enumerate(features) if feature.column in codec.card.subject_level_columns]
        features, values = [features[i] for i in constants], values[people.first_rows][:, constants]
        people = people.select_rows(people.first_rows)
    return discover_scales(features, blur_rare_quantities(values, features, people), people, (), target).scales
