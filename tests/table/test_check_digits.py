import pandas as pd
import pytest

from ctsyn_core.table.check_digits import detect_check_digit, set_check_digit


@pytest.mark.parametrize(
    ("code", "algorithm"),
    [("7992 7398 713", "luhn"), ("4006381333931", "gtin"), ("036000291452", "gtin"), ("0-8044-2957-X", "mod11/X")],
)
def test_check_digit_matches_published_example(code, algorithm):
    assert set_check_digit(f"{code[:-1]}0", algorithm) == code


@pytest.mark.parametrize(
    ("template", "algorithm"),
    [("20{:011}", "gtin"), ("SN-{:011}", "luhn"), ("K{:011}", "mod11"), ("K{:011}", "mod11/X")],
)
def test_generated_codes_keep_check_digit_unless_disabled(fit_copula, rng, template, algorithm):
    codes = [set_check_digit(template.format(number), algorithm) for number in rng.integers(10**11, size=80)]
    rows = pd.DataFrame({"code": codes, "kg": rng.normal(70, 9, 80).round(2), "cm": rng.normal(170, 9, 80).round(1)})
    rows.loc[0, "code"] = template.format(12345678900)
    synthetic = fit_copula(rows).sample(200).code
    assert all(set_check_digit(code, algorithm) == code for code in synthetic)
    assert detect_check_digit(list(synthetic)) == algorithm
    assert detect_check_digit(list(fit_copula(rows, columns={"code": {"structure": False}}).sample(200).code)) is None
