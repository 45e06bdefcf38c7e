"""Check digit algorithms. Each maps the preceding digits to the check digit."""

import re
from collections.abc import Callable, Sequence

_CODE_REGEX = re.compile(r"(.*[0-9].*?)[0-9X]", re.DOTALL)
_MIN_CODE_COUNT = 8


def compute_luhn_digit(digits: str) -> int:
    """As in payment cards and IMEIs."""
    return -sum(sum(divmod(int(digit) * (2 - i % 2), 10)) for i, digit in enumerate(reversed(digits))) % 10


def compute_gtin_digit(digits: str) -> int:
    """As in EAN, UPC and ISBN-13."""
    return -sum(int(digit) * (1 if i % 2 else 3) for i, digit in enumerate(reversed(digits))) % 10


def compute_mod11_digit(digits: str) -> int:
    """As in ISBN-10, ISSN and NHS numbers. The result can be 10, which is written as X or never issued."""
    return -sum(int(digit) * weight for weight, digit in enumerate(reversed(digits), start=2)) % 11


CHECK_DIGIT_FUNCTIONS: dict[str, Callable[[str], int]] = {
    "luhn": compute_luhn_digit,
    "gtin": compute_gtin_digit,
    "mod11": compute_mod11_digit,
}


def detect_check_digit(codes: Sequence[str]) -> str | None:
    """Return the algorithm that at least 90% of `codes` satisfy, with the suffix "/X" if some end in X."""
    sample = list(dict.fromkeys(codes))[:100]
    for name in CHECK_DIGIT_FUNCTIONS if len(sample) >= _MIN_CODE_COUNT else ():
        algorithm = name + "/X" * any(code.endswith("X") for code in codes)
        if sum(bool(_split_code(code)) and set_check_digit(code, algorithm) == code for code in sample) >= 0.9 * len(
            sample
        ):
            return algorithm
    return None


def set_check_digit(code: str, algorithm: str) -> str:
    """Replace the last digit of `code`. Letters and punctuation do not enter the check digit."""
    if not (match := _split_code(code)):
        return code
    body, (name, _, symbol) = match[1], algorithm.partition("/")
    if (digit := CHECK_DIGIT_FUNCTIONS[name](re.sub("[^0-9]", "", body))) == 10 and not symbol:
        return set_check_digit(
            re.sub("[0-9](?=[^0-9]*$)", lambda last: str((int(last[0]) + 1) % 10), body) + code[len(body) :], name
        )
    return f"{body}{digit if digit < 10 else symbol}{code[len(body) + 1 :]}"


def _split_code(code: str) -> re.Match[str] | None:
    """Match the text before the check digit. An integer that was saved as a float ends in ".0"."""
    return _CODE_REGEX.fullmatch(code.removesuffix(".0"))
