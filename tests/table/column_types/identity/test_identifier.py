import re
import uuid

import pandas as pd
import pytest

IDENTIFIER_FACTORIES = {
    r"SO-\d{6}": lambda rng, index: f"SO-{128_279 + 3 * index}",
    r"\d+\.0": lambda rng, index: f"{1001 + index * 53}.0",
    r"P\d{3}": lambda rng, index: f"P{index + 1:03}",
    r"[1-9]\d*": lambda rng, index: str(index + 1),
    r"(INV|CRN)/2024/\d{5}": lambda rng, index: f"{rng.choice(['INV', 'CRN'])}/2024/{index * 617:05}",
    r"[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[\da-f]{4}-[\da-f]{12}": lambda rng, index: str(
        uuid.UUID(bytes=rng.bytes(16), version=4)
    ),
}


@pytest.mark.parametrize("pattern", IDENTIFIER_FACTORIES)
@pytest.mark.parametrize("has_real_rows", [True, False])
def test_generated_identifiers_are_unique_unseen_and_match_the_pattern(fit_column, rng, pattern, has_real_rows):
    real = [IDENTIFIER_FACTORIES[pattern](rng, index) for index in range(150)]
    fitted = fit_column(real, "id")
    used_values = fitted.codec.create_used_values(fitted.rows if has_real_rows else None)
    generated = fitted.sample_cells(300, used_values) + fitted.sample_cells(300, used_values)
    assert len(set(generated) - set(real)) == 600
    assert all(re.fullmatch(pattern, code) for code in generated)
    assert not any(code in fitted.serialized for code in real if len(code) > 3)


def test_codes_gain_a_digit_only_after_the_pattern_is_exhausted(fit_column, rng):
    real = [f"K{number:03}" for number in rng.choice(1000, 100, replace=False)]
    fitted = fit_column(real, "id")
    assert {len(code) for code in fitted.sample_cells(800)} == {4}
    generated = fitted.sample_cells(3000)
    assert len(set(generated) - set(real)) == 3000
    assert all(re.fullmatch(r"K\d{3,4}", code) for code in generated)


def test_blank_identifiers_are_encoded_as_a_status_feature(fit_column):
    fitted = fit_column([f"R{index * 37:05}" if index % 3 else "" for index in range(60)], "refund_id")
    assert [feature.role for feature in fitted.features] == ["status"]
    assert [bool(cell) for cell in fitted.round_trip()] == [bool(index % 3) for index in range(60)]


def test_duplicate_identifiers_are_invalid(fit_column):
    codec = fit_column([f"A{index}" for index in range(20)], "id").codec
    assert codec.find_invalid_cells(pd.DataFrame({"id": ["A31", "A32", "A31"]}))["id"].tolist() == [1, 0, 1]


def test_part_with_few_values_keeps_the_shared_ones(fit_column):
    suffixes = ["png", "tif", "jpeg"] * 30 + ["heic"]
    column = fit_column([f"scan_{index * 7919 % 9973:04}.{suffix}" for index, suffix in enumerate(suffixes)], "file_id")
    cells = column.sample_cells(20_000)
    assert {cell.partition(".")[2] for cell in cells} == {"png", "tif", "jpeg"}
    assert len(set(cells)) == len(cells)
    assert "heic" not in column.serialized


def test_codes_keep_their_arrangements_of_letters_and_digits(fit_column):
    real = [
        f"N{100 + 7 * i}{'ABCDEF'[i % 6]}{'UVWXYZ'[i % 5]}" if i % 2 else f"N{10_000 + 713 * i}" for i in range(120)
    ]
    assert all(re.fullmatch(r"N\d{3}([A-Z]{2}|\d\d)", code) for code in fit_column(real, "tail").sample_cells(200))
