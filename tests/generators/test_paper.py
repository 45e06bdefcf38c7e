import pandas as pd
import pytest

from ctsyn_core import CTSynError, Synthesizer
from ctsyn_core.model.presets import PRESETS
from ctsyn_core.training.finetune import network_stages


def test_paper_preset_trains_and_samples_but_does_not_impute(clinic, monkeypatch):
    monkeypatch.setitem(PRESETS, "paper", PRESETS["paper"].model_copy(update={"sampler_steps": 3}))
    monkeypatch.setattr(network_stages, "FINE_TUNING_BATCH_SIZE", 4)
    real = clinic(20)
    synthesizer = Synthesizer(preset="paper", steps=1).fit(real)
    model = synthesizer._state.generator.model
    blocks = model.denoiser.transformer.blocks
    assert (len(blocks), blocks[0].query.in_features, len(model.encoder.queries)) == (12, 768, 16)
    synthetic = synthesizer.sample(1)
    pd.testing.assert_series_equal(synthetic.dtypes, real.dtypes)
    assert real.age.min() <= synthetic.age[0] <= real.age.max()
    with pytest.raises(CTSynError, match="Use the compact preset"):
        synthesizer.impute(real.assign(height=real.height.shift()))
