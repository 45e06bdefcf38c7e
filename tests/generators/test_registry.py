import numpy as np
import pandas as pd

from ctsyn_core import Synthesizer


def test_reloaded_model_samples_and_imputes_exactly_like_fitted_model():
    """Values with many significant digits expose a difference in the last bit of a float32."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.normal(size=80), "b": rng.lognormal(12, 1, 80), "c": rng.choice(list("xyz"), 80)})
    rows.loc[::7, "a"] = np.nan
    fitted = Synthesizer(steps=5).fit(rows)
    reloaded = Synthesizer.load(fitted.to_bytes(), real=rows)
    assert fitted.sample(300).equals(reloaded.sample(300))
    assert fitted.impute(rows, seed=1).equals(reloaded.impute(rows, seed=1))
