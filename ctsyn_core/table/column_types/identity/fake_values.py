"""Fake names and addresses, from templates that preserve the format of the real values and none of their words."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.column_card import PIIType
from ctsyn_core.table.column_types.datetime.names import match_case
from ctsyn_core.table.column_types.identity import name_lists
from ctsyn_core.table.column_types.identity.pii_detection import EMAIL_REGEX, STREET_SUFFIXES, STREET_WORDS
from ctsyn_core.table.header_keywords import make_word_set

_MAX_TEMPLATES = 16
_TOKEN_REGEX = re.compile(rf"{name_lists.NAME_WORD_REGEX.pattern}|\d+|[{{}}]")
_LETTERS_REGEX = re.compile(r"[^\W\d_]+")
_SLOT_REGEX = re.compile(r"\{(\w+)\}")
_HIGH_ENTROPY_SLOT_REGEX = re.compile(r"(?i)\{(first|last|octet|hex)\}")
_ADDRESS_WORDS = STREET_WORDS | make_word_set("apt flat suite unit floor po box north south east west de la du")
_CHOICES_BY_SLOT = {  # Saved templates hold these keys, and "first" and "last".
    "initial": list(string.ascii_lowercase),
    "digit": list(string.digits),
    "lead": list(string.digits[1:]),
    "domain": ["example.com", "example.org", "example.net"],
    "octet": [str(number) for number in range(1, 255)],
    "hex": list("0123456789abcdef"),
}


class FakeValueTemplates(StoredModel):
    """Weighted templates such as "{LAST}, {First}". A slot's name selects its content and letter case."""

    weights: dict[str, int] = stored_as("weights")

    @classmethod
    def fit(cls, texts: Sequence[str], pii_type: PIIType) -> Self:
        build_template = {
            "email": _build_email_template,
            "username": _build_username_template,
            "address": _build_address_template,
            "ip": _build_ip_template,
        }.get(pii_type, partial(_build_name_template, pii_type=pii_type))
        # Vowel signs, as in Hindi or Thai, are not letters, and would remain in the templates.
        texts = ["".join(char for char in text if unicodedata.category(char)[0] != "M") for text in texts]
        counts = Counter(filter(_HIGH_ENTROPY_SLOT_REGEX.search, map(build_template, texts)))
        return cls(weights=dict(counts.most_common(_MAX_TEMPLATES)) or {"{First} {Last}": 1})

    @property
    def _probabilities(self) -> np.ndarray:
        return np.divide(list(self.weights.values()), sum(self.weights.values()))

    def sample_values(self, count: int, relaxation: int, rng: np.random.Generator) -> list[str]:
        """Sample `count` values. Each template's final name slot concatenates `relaxation + 1` names."""
        texts: list[str] = []
        for template, size in zip(self.weights, rng.multinomial(count, self._probabilities), strict=True):
            parts = _SLOT_REGEX.split(template)  # Slots are at the odd indices.
            name_indices = [index for index in range(1, len(parts), 2) if parts[index].lower() not in _CHOICES_BY_SLOT]
            segments = [
                _sample_slot(part, size, relaxation * (index in name_indices[-1:]), rng) if index % 2 else [part] * size
                for index, part in enumerate(parts)
            ]
            texts += map("".join, zip(*segments, strict=True))
        return [texts[index] for index in rng.permutation(count).tolist()]

    def sample_templates(self, count: int, rng: np.random.Generator) -> list[str]:
        return rng.choice(list(self.weights), count, p=self._probabilities).tolist()


def fill_template(template: str, slot_values: dict[str, str], rng: np.random.Generator) -> str:
    """Fill the slots of `template` from `slot_values`, and any others at random."""

    def fill_slot(match: re.Match[str]) -> str:
        slot = match[1].lower()
        choices = [slot_values[slot]] if slot in slot_values else _get_choices(slot)
        return match_case(match[1], choices[int(rng.random() * len(choices))])

    return _SLOT_REGEX.sub(fill_slot, template)


def _get_choices(slot: str) -> list[str]:
    return _CHOICES_BY_SLOT.get(slot) or name_lists.load_fake_names(slot)


def _sample_slot(slot: str, count: int, concatenation_count: int, rng: np.random.Generator) -> list[str]:
    choices = np.array([match_case(slot, choice) for choice in _get_choices(slot.lower())], dtype=object)
    texts = rng.choice(choices, count)
    for _ in range(concatenation_count):
        texts = np.array([match_case(slot, text) for text in texts + rng.choice(choices, count)], dtype=object)
    return texts.tolist()


def _format_slot(slot: str, case_example: str) -> str:
    return "{" + match_case(case_example, slot) + "}"


def _format_digit_slots(token: str) -> str:
    """Return one slot for each digit of `token`. A brace gives "", since it would corrupt the template."""
    return "{lead}" + "{digit}" * (len(token) - 1) if token.isdigit() else ""


def _build_name_template(text: str, pii_type: PIIType) -> str:
    if not text.islower():  # Drop particles such as "van" and "de".
        text = " ".join(word for word in text.split() if not word.islower())
    tokens = name_lists.NAME_WORD_REGEX.findall(text)
    words = [token for token in tokens if len(token) > 1 and token.lower() not in name_lists.HONORIFICS]
    last_names = words[:1] if "," in text or "/" in text else words[-1:]
    is_single_name = pii_type == "name" and words == [text]
    if pii_type == "first_name" or (is_single_name and text.lower() in name_lists.load_known_names("first")):
        last_names = []

    def replace_token(match: re.Match[str]) -> str:
        token = match[0]
        if not token[0].isalpha():
            return _format_digit_slots(token)
        if token.lower() in name_lists.HONORIFICS:
            return token
        is_last_name = pii_type == "last_name" or token in last_names
        return _format_slot("initial" if len(token) == 1 else "last" if is_last_name else "first", token)

    return _TOKEN_REGEX.sub(replace_token, text)


def _build_username_template(text: str) -> str:
    words = _LETTERS_REGEX.findall(text)
    if len(words) == 1 and len(words[0]) > 1:
        slots = [_format_slot("first", words[0]) + _format_slot("last", words[0][1:])]
    else:
        slots = [_format_slot("initial" if len(word) == 1 else "first", word) for word in words[:-1]]
        slots += [_format_slot("initial" if len(word) == 1 else "last", word) for word in words[-1:]]
    gaps = [_TOKEN_REGEX.sub(lambda match: _format_digit_slots(match[0]), gap) for gap in _LETTERS_REGEX.split(text)]
    template = "".join(gap + slot for gap, slot in zip(gaps, [*slots, ""], strict=True))
    return template if _HIGH_ENTROPY_SLOT_REGEX.search(template) else "{first}{last}" + template


def _build_email_template(text: str) -> str:
    local_part, _, domain = (text if EMAIL_REGEX.fullmatch(text) else "first.last@example.com").partition("@")
    local_part = re.sub(r"[^\w.+-]", "", local_part).strip(".") or "first.last"
    return f"{_build_username_template(local_part)}@{'{DOMAIN}' if domain.isupper() else '{domain}'}"


def _build_address_template(text: str) -> str:
    if not re.search("[A-Za-z]{3}", text):  # Fake names exist only in the Latin script.
        return "{lead}{digit} {Last} Street"

    def replace_token(match: re.Match[str]) -> str:
        token = match[0]
        if not token[0].isalpha():
            return _format_digit_slots(token)
        stem = re.sub(rf"(?i)({STREET_SUFFIXES})$", "", token)
        if not stem or token.lower() in _ADDRESS_WORDS:
            return token
        if len(token) <= 2:
            return _format_slot("initial", token) * len(token)
        suffix = token.removeprefix(stem)
        return _format_slot("last", token) + (suffix if token.isupper() else suffix.lower())

    return _TOKEN_REGEX.sub(replace_token, text)


def _build_ip_template(text: str) -> str:
    """Return a template in 2001:db8::/32 or 10.0.0.0/8, which are not publicly routed."""
    return "2001:db8:" + ":".join(["{hex}" * 4] * 6) if ":" in text else "10.{octet}.{octet}.{octet}"
