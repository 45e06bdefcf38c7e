"""Month and weekday names."""

from collections.abc import Sequence

from ctsyn_core.table.header_keywords import strip_accents

WEEKDAY_NAMES = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
MONTH_NAMES_BY_LANGUAGE = [
    names.split()
    for names in (
        "January February March April May June July August September October November December",
        "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
        "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
        "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
        "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
        "januari februari maart april mei juni juli augustus september oktober november december",
    )
]
_ABBREVIATIONS = [[name[: 4 if name.startswith("jui") else 3] for name in names] for names in MONTH_NAMES_BY_LANGUAGE]
_MONTH_NUMBERS_BY_NAME = {"mrz": 3, "mrt": 3} | {
    strip_accents(variant).lower(): number
    for names in MONTH_NAMES_BY_LANGUAGE + _ABBREVIATIONS
    for number, name in enumerate(names, start=1)
    for variant in (name, name[:4])
}


def parse_month_name(name: str) -> int:
    """Return the month number from 1 to 12, or 0 if `name` is not a month."""
    return _MONTH_NUMBERS_BY_NAME.get(strip_accents(name).lower().rstrip("."), 0)


def complete_month_names(observed_names: Sequence[str]) -> tuple[str, ...]:
    """Return all twelve month names in the language, length and case of `observed_names`."""
    keys = {name.lower().rstrip(".") for name in observed_names}
    names = max(MONTH_NAMES_BY_LANGUAGE + _ABBREVIATIONS, key=lambda names: len(keys & set(map(str.lower, names))))
    names = [match_case(observed_names[0], name) + "." * observed_names[0].endswith(".") for name in names]
    observed_by_number = {parse_month_name(name): name for name in reversed(observed_names)}
    return tuple(observed_by_number.get(number, name) for number, name in enumerate(names, start=1))


def match_case(example: str, word: str) -> str:
    """Return `word` in the case of `example`: upper, lower or capitalized."""
    return word.upper() if example.isupper() else word.lower() if example.islower() else word.capitalize()
