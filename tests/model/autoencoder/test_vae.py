import pytest
import torch

from ctsyn_core.model.autoencoder.vae import STEPS_PER_EPOCH, BetaSchedule, PooledDecoder, PooledEncoder
from ctsyn_core.model.embedding.text_encoder import embed_texts
from ctsyn_core.model.presets import PRESETS
from ctsyn_core.training.model_inputs import embed_schema

NAMES = ["soil moisture", "crop", "field grade", "yield in tonnes"]
LABELS = [[], ["oats", "rye", "Rye", "barley"], ["1", "2", "3"], []]


def create_table(order, generator):
    cells = torch.randn(200, 4, generator=generator)
    cells[:, 1], cells[:, 2] = torch.arange(200) % 4, torch.arange(200) % 3
    cells[::7, 3] = torch.nan
    groups = [["One field of a farm"], [NAMES[i] for i in order], *(LABELS[i] for i in order)]
    return cells[:, order], embed_schema(groups, embed_texts)


@pytest.mark.parametrize("preset", PRESETS)
@torch.no_grad()
def test_reconstruction_is_equivariant_to_column_order(preset, backbone, generator):
    encoder, decoder = backbone.encoder, backbone.decoder
    if preset == "paper":
        encoder, decoder = PooledEncoder(PRESETS[preset], generator), PooledDecoder(PRESETS[preset], generator)
    order, outputs = [2, 0, 3, 1], []
    for columns in ([0, 1, 2, 3], order):
        cells, schema = create_table(columns, generator.manual_seed(1))
        outputs.append(decoder(encoder(cells, schema)[0], schema))
    original, permuted = outputs
    torch.testing.assert_close(permuted.scores, original.scores[:, order], atol=1e-3, rtol=0)
    for index, logits in permuted.logits.items():
        torch.testing.assert_close(logits, original.logits[order[index]], atol=1e-2, rtol=0)


@torch.no_grad()
def test_pretrained_autoencoder_reconstructs_unseen_table(backbone, generator):
    cells, schema = create_table([0, 1, 2, 3], generator)
    output = backbone.decoder(backbone.encoder(cells, schema)[0], schema)
    assert (output.scores - cells)[:, [0, 3]].nan_to_num().abs().max() < 0.1
    for column, logits in output.logits.items():
        assert logits.argmax(1).tolist() == cells[:, column].tolist()


def test_beta_decays_on_plateau_down_to_its_minimum():
    schedule = BetaSchedule()
    for step in range(20 * STEPS_PER_EPOCH):
        schedule.record_loss(1 / (step + 1))
    assert schedule.beta == 1e-2
    for _ in range(5 * STEPS_PER_EPOCH):
        schedule.record_loss(1.0)
    assert schedule.beta == pytest.approx(7e-3)
    for _ in range(200 * STEPS_PER_EPOCH):
        schedule.record_loss(1.0)
    assert schedule.beta == 1e-5
