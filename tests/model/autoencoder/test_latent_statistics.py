import torch

from ctsyn_core import Synthesizer, TableCard


def test_known_columns_are_encoded_as_in_a_complete_row(clinic, generator):
    model = Synthesizer(device="cpu", steps=2).fit(clinic(100), TableCard(target="outcome"))._state.generator.model
    values = model.sample(model.sample_classes(50, generator), generator)
    expected = model.statistics.encode(model.marginals.to_normal_scores(values), model.encoder).points
    torch.testing.assert_close(model.encode(values).points, expected, equal_nan=True)

    columns = model.statistics.projection.axis_columns
    for column in columns.unique():
        actual = model.encode(values.masked_fill(torch.arange(values.shape[1]) != column, torch.nan)).points
        assert actual[:, columns != column].isnan().all()
        assert (actual - expected)[:, columns == column].square().nanmean().sqrt() < 0.25
    assert model.encode(torch.full_like(values, torch.nan)).points.isnan().all()
