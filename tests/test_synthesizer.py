import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from scipy.stats import ks_2samp

from ctsyn_core import CTSynError, Synthesizer, TableCard, read_table
from ctsyn_core.generators.compact import CompactGenerator
from ctsyn_core.serialization.archive import write_archive
from ctsyn_core.serialization.migrations.model import MODEL_FORMAT_VERSION

TEST_DIRECTORY = Path(__file__).parent


@pytest.fixture(scope="module")
def rows(clinic):
    return clinic(300)


@pytest.fixture(scope="module")
def model(rows):
    return Synthesizer().fit(rows, TableCard(target="outcome"))


class TestSampling:
    def test_samples_match_dtypes_marginals_and_correlations(self, model, rows):
        synthetic = model.sample(1000, seed=0)
        pd.testing.assert_series_equal(synthetic.dtypes, rows.dtypes)
        assert synthetic.merge(rows).empty
        for column in rows.select_dtypes("number"):
            assert ks_2samp(synthetic[column], rows[column]).statistic < 0.07
        for column in ("sex", "ward", "outcome"):
            assert (synthetic[column].value_counts(True) - rows[column].value_counts(True)).abs().max() < 0.04
        assert (synthetic.corr(numeric_only=True) - rows.corr(numeric_only=True)).abs().max(axis=None) < 0.12

    def test_calls_return_new_rows_and_seed_reproduces_sequence(self, clinic):
        def sample_sequence(seed):
            model = Synthesizer(seed=seed, steps=4).fit(clinic(30))
            return model.sample(20), model.sample(20), model.sample(20, seed=seed)

        first, repeated, other = sample_sequence(1), sample_sequence(1), sample_sequence(2)
        assert all(map(pd.DataFrame.equals, first, repeated, strict=True))
        assert first[0].equals(first[2])
        assert not first[0].equals(first[1])
        assert not first[0].equals(other[0])

    def test_concurrent_fits_are_deterministic_and_keep_global_rng_state(self, clinic):
        def fit_and_sample(seed):
            return Synthesizer(seed=seed, steps=4).fit(clinic(30)).sample(20)

        rng_state = torch.get_rng_state()
        with ThreadPoolExecutor(5) as pool:
            concurrent = list(pool.map(fit_and_sample, range(5)))
        assert all(fit_and_sample(seed).equals(concurrent[seed]) for seed in (0, 4))
        assert torch.equal(torch.get_rng_state(), rng_state)

    def test_cancelled_fit_keeps_previous_model(self, model, clinic):
        def cancel(update):
            if update.loss is not None:
                raise KeyboardInterrupt

        before = model.sample(5, seed=0)
        with pytest.raises(KeyboardInterrupt):
            model.fit(clinic(30).drop(columns="ward"), progress=cancel)
        assert model.sample(5, seed=0).equals(before)

    def test_progress_is_monotonic_and_ends_at_one(self, clinic):
        updates = []
        Synthesizer().fit(clinic(30), progress=updates.append)
        fractions = [update.fraction for update in updates]
        assert (np.diff(fractions) > -1e-6).all()
        assert fractions[-1] == 1
        assert {update.stage for update in updates if update.loss is not None} == {
            "Fine-tuning the decoder",
            "Fine-tuning the diffusion model",
        }

    @pytest.mark.parametrize(
        "settings",
        [
            {"seed": -1},
            {"steps": 0},
            {"guidance": float("nan")},
            {"preset": "huge"},
            {"device": "tpu"},
            {"disabled_stages": ["latents"]},
            {"checkpoint": "weights", "pretrained": False},
        ],
    )
    def test_error_names_invalid_setting(self, settings):
        with pytest.raises(CTSynError, match=next(iter(settings))):
            Synthesizer(**settings)

    def test_sample_before_fit_raises(self):
        with pytest.raises(CTSynError, match="Call fit first"):
            Synthesizer().sample(5, seed=1)

    def test_results_do_not_depend_on_global_torch_modes(self, clinic):
        real = clinic(40)

        def run_all_methods():
            model = Synthesizer.load(Synthesizer(steps=2).fit(real, TableCard(target="outcome")).to_bytes())
            imputed = model.impute(real.assign(height=real.height.shift()))
            return pd.concat([model.sample(9), model.sample(9, where={"sex": "F"}), imputed, model.boost(real, 9)])

        expected = run_all_methods()
        torch.set_default_dtype(torch.float64)
        try:
            with torch.inference_mode():
                actual = run_all_methods()
                assert (torch.get_default_dtype(), torch.is_inference_mode_enabled()) == (torch.float64, True)
        finally:
            torch.set_default_dtype(torch.float32)
        pd.testing.assert_frame_equal(actual, expected)


class TestConditioning:
    def test_where_gives_conditional_distribution(self, model, clinic):
        synthetic = model.sample(300, where={"sex": "F", "age": (65, 79)}, seed=0)
        expected = clinic(50_000, seed=1).query("sex == 'F' and age >= 65")
        assert set(synthetic.sex) == {"F"}
        assert synthetic.age.between(65, 79).all()
        assert synthetic.pressure.mean() == pytest.approx(expected.pressure.mean(), abs=3)
        assert synthetic.height.mean() == pytest.approx(expected.height.mean(), abs=2.5)
        assert (synthetic.outcome == "ill").mean() == pytest.approx((expected.outcome == "ill").mean(), abs=0.15)

    def test_rare_combination_needs_no_rejection(self, model, monkeypatch):
        sample, counts = CompactGenerator.sample, []

        def record_count(generator, count, *arguments, **options):
            counts.append(count)
            return sample(generator, count, *arguments, **options)

        monkeypatch.setattr(CompactGenerator, "sample", record_count)
        synthetic = model.sample(100, where={"ward": "east", "age": 30, "sex": "M", "outcome": "well"}, seed=0)
        assert len(synthetic.query("ward == 'east' and age == 30 and sex == 'M' and outcome == 'well'")) == 100
        assert sum(counts) < 200

    def test_balance_and_top_up_give_exact_counts(self, model, rows):
        assert model.sample(90, balance="ward").ward.value_counts().tolist() == [30, 30, 30]
        synthetic = model.sample(100, balance={"outcome": {"ill": 0.7, "well": 0.3}})
        assert synthetic.outcome.value_counts().to_dict() == {"ill": 70, "well": 30}
        assert synthetic.groupby("outcome").pressure.mean().diff()["well"] < -10
        assert pd.concat([rows, model.top_up(rows, "outcome")]).outcome.value_counts().nunique() == 1

    def test_impute_beats_median_and_mode_and_keeps_known_cells(self, model, rows, clinic):
        expected = clinic(150, seed=2).astype({"pressure": "Int64"})
        is_missing = pd.DataFrame(np.random.default_rng(0).random(expected.shape) < 0.15, columns=expected.columns)
        is_missing["age"] = False
        imputed = model.impute(expected.mask(is_missing), seed=0)
        assert imputed.notna().all(axis=None)
        assert imputed.mask(is_missing).equals(expected.mask(is_missing))
        for column in ("weight", "pressure"):
            errors = [
                (estimate - expected[column])[is_missing[column]].abs().mean()
                for estimate in (imputed[column], rows[column].median())
            ]
            assert errors[0] < 0.75 * errors[1]
        assert (imputed.sex == expected.sex)[is_missing.sex].mean() > 0.7


class TestSerialization:
    def test_loaded_model_samples_same_rows_without_language_model(self, model, rows, tmp_path, monkeypatch):
        model.save(tmp_path / "model.ctsyn")
        monkeypatch.setenv("CTSYN_LANGUAGE_MODEL", str(tmp_path))
        loaded = Synthesizer.load(tmp_path / "model.ctsyn", real=rows)
        assert loaded.sample(50, seed=3).equals(model.sample(50, seed=3))
        assert loaded.sample(9, seed=3, where={"age": 40}).equals(model.sample(9, seed=3, where={"age": 40}))
        assert loaded.notes == model.notes
        assert "without its real rows" in Synthesizer.load(tmp_path / "model.ctsyn").notes[-1]

    @pytest.mark.parametrize("case", ["personal_details", "unique_ids", "tiny_table"])
    def test_file_contains_no_personal_data_identifier_or_unique_value(self, case):
        real = read_table(TEST_DIRECTORY / "cases" / f"{case}.csv")
        data = Synthesizer(steps=4).fit(real).to_bytes()
        stored = np.concatenate(
            [
                tensor.double().flatten()
                for tensor in safetensors.torch.load(data).values()
                if tensor.dtype == torch.float64
            ]
        )
        for column in real:
            counts = real[column].value_counts()
            unique_values = counts.index[counts == 1]
            assert not [cell for cell in unique_values if len(cell) > 7 and json.dumps(cell)[1:-1].encode() in data]
            assert not np.isin(pd.to_numeric(unique_values, errors="coerce").dropna(), stored[stored > 1]).any()

    def test_load_rejects_truncated_or_corrupted_file(self, model):
        data, rng = model.to_bytes(), np.random.default_rng(0)
        header_length = int.from_bytes(data[:8], "little")
        for offset in [0, 3, *rng.integers(8, header_length // 4, 15), *rng.integers(header_length, len(data), 15)]:
            flipped = bytearray(data)
            flipped[offset] ^= 0x11
            for damaged in (data[:offset], bytes(flipped)):
                with pytest.raises(CTSynError):
                    Synthesizer.load(damaged)

    def test_load_rejects_newer_empty_or_missing_file(self, tmp_path):
        with pytest.raises(CTSynError, match="newer CTSyn"):
            Synthesizer.load(write_archive("model", MODEL_FORMAT_VERSION + 1, {}, {}))
        with pytest.raises(CTSynError, match="damaged"):
            Synthesizer.load(write_archive("model", 1, {}, {}))
        with pytest.raises(CTSynError, match="Could not read"):
            Synthesizer.load(tmp_path / "nothing.ctsyn")

    def test_file_omits_checkpoint_path(self, clinic):
        data = Synthesizer(checkpoint=CompactGenerator.default_checkpoint, steps=1).fit(clinic(30)).to_bytes()
        assert b"compact.safetensors" not in data

    def test_table_without_learned_features_round_trips(self):
        real = pd.DataFrame({"id": [f"P{index:04}" for index in range(30)], "site": "north"})
        synthetic = Synthesizer.load(Synthesizer().fit(real).to_bytes()).sample(5)
        assert (synthetic.id.nunique(), set(synthetic.site)) == (5, {"north"})
