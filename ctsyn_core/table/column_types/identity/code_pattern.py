"""A generative model of codes: the characters, or the few words, that each position may hold."""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import Self

import numpy as np

from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.check_digits import detect_check_digit, set_check_digit
from ctsyn_core.table.column_card import ColumnCard

_MAX_FITTED_CODES = 5000
_MAX_MASKS = 24
_MIN_CODES_FOR_LITERAL = 5  # A literal that fewer codes share could reveal one person's code.
_MIN_CODES_FOR_OBSERVED_ALPHABET = 30
_TOKEN_REGEX = re.compile(r"[^\W\d_]+|\d+|.", re.DOTALL)
_PLACEHOLDER = "\0"  # Normalized cells never contain it.

type Vocabulary = tuple[str, ...]
type CharacterMask = tuple[str | Vocabulary, ...]
"""For each position, its alphabet, or the words or numbers of which it holds one."""


class CodePattern(StoredModel):
    masks: tuple[CharacterMask, ...] = stored_as("masks")
    weights: tuple[int, ...] = stored_as("weights")
    check_digit: str | None = stored_as("check_digit", None)
    """The algorithm that the last digit satisfies, if any. The suffix "/X" allows X for 10."""

    @classmethod
    def fit(cls, cells: ColumnCells, card: ColumnCard) -> Self:
        """Fit one mask to each combination of common prefix, length and punctuation in `cells`."""
        codes, min_count = cells.list_one_value_per_person(), max(_MIN_CODES_FOR_LITERAL, cells.people.min_people)
        codes = codes[:: len(codes) // _MAX_FITTED_CODES + 1]
        prefixes = [_extract_prefix(code) for code in codes]
        prefix_counts = Counter(prefixes)
        has_few_prefixes = len(prefix_counts) <= max(len(codes) / 8, 1)
        suffixes_by_prefix, suffixes_by_group, vocabularies = defaultdict(list), defaultdict(list), {}
        for code, candidate in zip(codes, prefixes, strict=True):
            prefix = candidate if has_few_prefixes and prefix_counts[candidate] >= min_count else ""
            suffixes_by_prefix[prefix].append(code.removeprefix(prefix))
        for prefix, suffixes in suffixes_by_prefix.items():
            suffixes, vocabularies[prefix] = _extract_vocabularies(suffixes, min_count)
            shapes = [re.sub(r"\d", "9", re.sub(r"[^\W\d_]", "a", suffix)) for suffix in suffixes]
            if len(set(shapes)) > len(shapes) / 8:  # Letters and digits mix freely, as in a hash.
                shapes = [shape.replace("9", "a") for shape in shapes]
            for suffix, shape in zip(suffixes, shapes, strict=True):
                suffixes_by_group[prefix, shape].append(suffix)
        letters = set(filter(str.isalpha, "".join(codes)))
        literals = letters if len(letters) <= 3 else set()  # Such as the "x" before a phone extension.
        groups = sorted(suffixes_by_group.items(), key=lambda group: -len(group[1]))[:_MAX_MASKS]
        masks = []
        for (prefix, _), suffixes in groups:
            alphabets, remaining = _fit_mask(suffixes, literals, has_prefix=bool(prefix)), iter(vocabularies[prefix])
            masks.append((*prefix, *(next(remaining) if chars == _PLACEHOLDER else chars for chars in alphabets)))
        weights = tuple(len(suffixes) for _, suffixes in groups)
        check_digit = None if card.structure is False else detect_check_digit(codes)
        return cls(masks=tuple(masks), weights=weights, check_digit=check_digit)

    def __str__(self) -> str:
        """Show the most frequent mask, with # for a variable digit and ? for any other variable character."""
        mask = "".join(
            choices[0] if len(choices) == 1 else ("#" if "".join(choices).isdecimal() else "?") * len(choices[0])
            for choices in self.masks[0]
        )
        return f"{mask}, with a check digit" if self.check_digit else mask

    def sample_values(self, count: int, relaxation: int, rng: np.random.Generator) -> list[str]:
        codes: list[str] = []
        mask_counts = rng.multinomial(count, np.divide(self.weights, sum(self.weights)))
        for mask, mask_count in zip(self.masks, mask_counts, strict=True):
            parts = [rng.choice(list(choices), mask_count) for choices in _relax_mask(mask, relaxation)]
            codes += reduce(np.strings.add, parts).tolist()
        if self.check_digit:
            codes = [set_check_digit(code, self.check_digit) for code in codes]
        return [codes[index] for index in rng.permutation(count).tolist()]


def _extract_prefix(code: str) -> str:
    """Return the country calling code of `code`, the directory of a URL, or leading letters if a digit follows."""
    match = re.match(r"\+\d\d?|(\w+:/)?/.*[/=](?=.)|[^\W\d_]+(?=.*\d)", code)
    return match[0] if match else ""


def _extract_vocabularies(codes: list[str], min_count: int) -> tuple[list[str], list[Vocabulary]]:
    """Return `codes` with a placeholder for each token that takes a few shared values, and those values.

    Random characters would turn the file extensions "png" and "tif" into "pif", and the months into 00 to 19.
    """
    tokens = [_TOKEN_REGEX.findall(code) for code in codes]
    if len(set(map(len, tokens))) > 1:
        return codes, []
    columns, vocabularies = list(zip(*tokens, strict=True)), []
    for index, column in enumerate(columns):
        counts = Counter(column)
        shared = tuple(sorted(token for token, count in counts.items() if count >= min_count))
        if len(shared) > 1 and max(map(len, shared)) > 1 and sum(map(counts.__getitem__, shared)) >= 0.8 * len(codes):
            columns[index] = (_PLACEHOLDER,) * len(codes)
            vocabularies.append(shared)
    return list(map("".join, zip(*columns, strict=True))), vocabularies


def _fit_mask(codes: list[str], literals: set[str], *, has_prefix: bool) -> tuple[str, ...]:
    """Return the alphabets of equal-length `codes`, widened where there are too few codes to hide each one."""
    alphabets = ["".join(sorted(set(characters))) for characters in zip(*codes, strict=True)]
    is_hexadecimal = len(alphabets) >= 8 and re.fullmatch(r"[-\da-f]*\d[-\da-f]*", "".join(codes).lower())
    leading_index = None if has_prefix else _find_leading_index(alphabets)
    for index, alphabet in enumerate(alphabets):
        is_leading = index == leading_index
        is_literal = len(alphabet) == 1 and (
            len(codes) >= _MIN_CODES_FOR_LITERAL or alphabet in literals or (is_leading and alphabet == "0")
        )
        if not is_literal and alphabet.isalnum() and len(codes) < _MIN_CODES_FOR_OBSERVED_ALPHABET:
            widened = _widen_alphabet(alphabet, is_leading=is_leading)
            alphabets[index] = re.sub("[g-zG-Z]", "", widened) if is_hexadecimal else widened
    return tuple(alphabets)


def _find_leading_index(alphabets: Sequence[str | Vocabulary]) -> int:
    """Return the index of the first alphanumeric position."""
    return next((index for index, alphabet in enumerate(alphabets) if "".join(alphabet).isalnum()), 0)


def _widen_alphabet(alphabet: str, *, is_leading: bool) -> str:
    """Return the full character classes in `alphabet`. No leading zero is added, since an integer would drop it."""
    digits = string.digits[is_leading and "0" not in alphabet :] * any(map(str.isdigit, alphabet))
    uppercase = string.ascii_uppercase * any(map(str.isupper, alphabet))
    lowercase = string.ascii_lowercase * any(not char.isupper() and not char.isdigit() for char in alphabet)
    return digits + uppercase + lowercase


def _relax_mask(mask: CharacterMask, relaxation: int) -> list[str | Vocabulary]:
    """Step 1 widens the variable positions; later steps widen literal digits from the right, then append digits."""
    if mask[-2:] == (".", "0"):  # An integer that was saved as a float stays integral.
        return [*_relax_mask(mask[:-2], relaxation), ".", "0"]
    relaxed = list(mask)
    if not relaxation:
        return relaxed
    alphabets = {index: alphabet for index, alphabet in enumerate(mask) if isinstance(alphabet, str)}
    variable_indices = [index for index, alphabet in alphabets.items() if len(alphabet) > 1]
    digit_indices = [index for index, alphabet in enumerate(mask) if "".join(alphabet).isdecimal()]
    literal_digit_indices = [index for index in reversed(digit_indices) if len(mask[index]) == 1]
    for index in variable_indices + literal_digit_indices[: relaxation - 1]:
        relaxed[index] = _widen_alphabet(alphabets[index], is_leading=index == _find_leading_index(mask))
    end = digit_indices[-1] + 1 if digit_indices else len(mask)
    relaxed[end:end] = [string.digits] * (relaxation - 1 - len(literal_digit_indices))
    return relaxed
