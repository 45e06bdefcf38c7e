from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch

from ctsyn_core import Synthesizer, TableCard
from ctsyn_core.generators.compact import CompactGenerator
from ctsyn_core.generators.settings import OptionalStage
from ctsyn_core.model.backbone import Backbone
from ctsyn_core.model.embedding.text_encoder import embed_texts

OPTIONAL_STAGES = get_args(OptionalStage.__value__)


def get_model(synthesizer):
    return synthesizer._state.generator.model


def have_equal_weights(first, second):
    return all(map(torch.equal, first.parameters(), second.parameters(), strict=True))


@pytest.fixture(scope="module")
def synthesizer(clinic):
    return Synthesizer(device="cpu").fit(clinic(200), TableCard(target="outcome"))


def test_fine_tuning_trains_decoder_and_transformer_and_freezes_encoder(synthesizer):
    pretrained, model = Backbone.load(CompactGenerator.default_checkpoint), get_model(synthesizer)
    assert have_equal_weights(pretrained.encoder, model.encoder)
    assert not have_equal_weights(pretrained.decoder, model.decoder)
    assert not have_equal_weights(pretrained.transformer, model.denoiser.transformer)


def test_gaussian_alone_models_linear_relations_when_all_optional_stages_are_disabled(clinic):
    assert set(OPTIONAL_STAGES) < {stage.name for stage in CompactGenerator.list_stages(100, 7, None, True)}
    updates = []
    synthesizer = Synthesizer(disabled_stages=OPTIONAL_STAGES).fit(clinic(100), progress=updates.append)
    assert all(update.loss is None for update in updates)
    synthetic = Synthesizer.load(synthesizer.to_bytes()).sample(300, where={"sex": "F"})
    assert synthetic.age.corr(synthetic.pressure) > 0.75


def test_row_mlp_stage_learns_nonlinear_relation(rng):
    x = rng.uniform(-2, 2, 300)
    real = pd.DataFrame({"x": x, "y": x**2 + rng.normal(0, 0.2, 300)}).round(3)
    enabled, disabled = (
        Synthesizer(steps=150, disabled_stages=stages).fit(real).sample(500) for stages in ([], ["row_mlp"])
    )
    assert enabled.y.corr(enabled.x**2) > 0.8 > 0.5 > disabled.y.corr(disabled.x**2)


def test_each_description_sets_only_its_own_embedding(clinic):
    columns = {"height": {"description": "Price of a bus ticket"}, "ward": {"labels": {"north": "intensive care"}}}
    card = TableCard(description="Lap times of racing snails", columns=columns)
    synthesizers = [Synthesizer(disabled_stages=OPTIONAL_STAGES).fit(clinic(30), option) for option in (None, card)]
    default, described = (get_model(synthesizer).statistics.schema for synthesizer in synthesizers)
    table_text, column_text = embed_texts([card.description, "bus ticket price"])
    names = [feature.column for feature in synthesizers[1].codec.features]
    assert torch.cosine_similarity(described.table, table_text, 0) > 0.99
    gains = torch.cosine_similarity(described.columns, column_text) - torch.cosine_similarity(
        default.columns, column_text
    )
    assert [name for name, gain in zip(names, gains, strict=True) if gain > 0.1] == ["height"]
    similarities = torch.cosine_similarity(described.labels, default.labels)
    assert [names[column] for column, span in default.label_slices.items() if similarities[span].min() < 0.9] == [
        "ward"
    ]


def test_samples_move_in_proportion_to_guidance(clinic):
    def sample_values(guidance):
        synthesizer = Synthesizer(steps=2, guidance=guidance, disabled_stages=["pearson_correction", "calibration"])
        generator = synthesizer.fit(clinic(30))._state.generator
        return generator.sample(200, {}, rng=np.random.default_rng(0))[:, 2]

    unguided, weak, strong = map(sample_values, (1, 1.5, 2))
    assert np.abs(weak - unguided).mean() > 1e-3
    assert np.median((strong - unguided) / (weak - unguided)) == pytest.approx(2, abs=0.3)


def test_sample_conditions_each_row_on_its_known_values(synthesizer, clinic, rng):
    codec, generator, real = synthesizer.codec, synthesizer._state.generator, clinic(200, seed=1)
    age, height, pressure, outcome = (list(real).index(name) for name in ("age", "height", "pressure", "outcome"))
    expected = codec.encode(real)
    known = np.full_like(expected, np.nan)
    known[:, age], known[::2, outcome] = expected[:, age], expected[::2, outcome]
    for allowed in ({}, {height: [(175, 180)]}):
        actual = generator.sample(len(known), allowed, known, rng=rng)
        np.testing.assert_array_equal(actual[~np.isnan(known)], known[~np.isnan(known)])
        assert np.isfinite(actual).all()
        assert np.corrcoef(actual[:, pressure], expected[:, pressure])[0, 1] > 0.7
    assert ((actual[:, height] >= 175) & (actual[:, height] <= 180)).all()
    assert np.isfinite(generator.sample(3, {}, np.full_like(known[:3], np.nan), rng=rng)).all()


def test_relations_are_learned_without_pretraining(clinic):
    synthetic = Synthesizer(pretrained=False).fit(clinic(100)).sample(300)
    assert synthetic.age.corr(synthetic.pressure) > 0.75
    assert synthetic.groupby("sex").height.mean().diff()["M"] > 8


@pytest.mark.parametrize("column", ["b", "passed"])
def test_stated_relation_shifts_correlation_for_small_table(column):
    real = pd.DataFrame(np.random.default_rng(7).normal(50, 9, (15, 3)).round(2), columns=list("abc"))
    real["passed"] = np.arange(15) % 2
    correlations = {}
    for relation in ("rises", "falls"):
        card = TableCard(target="passed", relations=[("a", relation, column)])
        synthetic = Synthesizer().fit(real, card).sample(500)
        correlations[relation] = synthetic.a.corr(synthetic[column])
    assert correlations["rises"] > correlations["falls"] + 0.1


def test_high_cardinality_category_keeps_its_association():
    rng = np.random.default_rng(0)
    prices = pd.Series(rng.normal(50, 10, 40), [f"sort {a}{b}" for a in "abcde" for b in "fghijklm"])
    real = pd.DataFrame({"sort": rng.choice(prices.index, 400), "stock": rng.integers(100, size=400)})
    real["price"] = (real["sort"].map(prices) + rng.normal(0, 2, 400)).round(2)
    synthetic = Synthesizer(steps=200).fit(real).sample(500)
    assert synthetic["sort"].nunique() == 40
    assert synthetic.price.corr(synthetic["sort"].map(prices)) > 0.7


@pytest.mark.cuda
def test_model_fitted_on_cuda_samples_on_cuda_and_cpu(clinic):
    fitted = Synthesizer(device="cuda").fit(clinic(200))
    assert next(get_model(fitted).denoiser.parameters()).is_cuda
    for synthesizer in (fitted, Synthesizer.load(fitted.to_bytes(), device="cpu")):
        synthetic = synthesizer.sample(300, where={"sex": "F"})
        assert synthetic.age.corr(synthetic.pressure) > 0.75


def test_dependent_heavy_tails_keep_their_pearson_correlation():
    rng = np.random.default_rng(0)
    real = pd.DataFrame(rng.lognormal(size=(60, 1)) + 0.7 * rng.normal(size=(60, 2)), columns=["bill", "tip"]).round(2)
    synthetic = Synthesizer().fit(real).sample(2000)
    assert synthetic.bill.corr(synthetic.tip) == pytest.approx(real.bill.corr(real.tip), abs=0.08)


@pytest.mark.parametrize(("row_count", "outlier_count"), [(40, 1), (300, 1), (300, 4)])
def test_outliers_do_not_weaken_rank_correlation(row_count, outlier_count, clinic):
    real = clinic(row_count)
    real.loc[: outlier_count - 1, "pressure"] = 999 + 50 * np.arange(outlier_count)
    synthetic = Synthesizer().fit(real).sample(1000)
    assert synthetic.age.corr(synthetic.pressure, "spearman") > real.age.corr(real.pressure, "spearman") - 0.05
