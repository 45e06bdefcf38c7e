"""Detection of personally identifiable information (PII) from a column's values and header."""

import re

from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.check_digits import compute_luhn_digit
from ctsyn_core.table.column_card import PIIType
from ctsyn_core.table.column_types.identity.name_detection import detect_name_type
from ctsyn_core.table.header_keywords import KEY_WORDS, NUMBER_WORDS, OBJECT_WORDS, POSTCODE_WORDS, make_word_set

STREET_WORDS = make_word_set(
    "street st road rd avenue ave av lane ln drive dr way close court ct place pl boulevard blvd "
    "terrace crescent square sq highway hwy parkway circle trail grove gardens row walk mews alley "
    "rue chemin allée calle avenida paseo plaza via viale piazza corso rua ulica ul"
)
STREET_SUFFIXES = "straße|strasse|str|weg|platz|allee|gasse|damm|ring|straat|laan|gatan|vägen|vej|gade|veien"
EMAIL_REGEX = re.compile(r"[^\s@]{1,64}@[^\s@.]{1,63}(\.[^\s@.]{1,63})+")
_PHONE = (
    r"(?:\+\d|\(\d{2,5}\)|\(?0\d{1,4}\)?[-/ ]|\d{3}[-. ]\d{3}[-. ]\d{4}|1-\d{3}-)[-\d()./ ]{0,20}"
    r"(?: ?(?:x|ext\.?) ?\d+)?"
)
_IPV4 = r"(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_AMOUNT_OR_VERSION = r"\d{1,3}(\.\d{3}){3}$|\d\d?(\.\d\d?){3}$"  # These can also be valid IPv4 addresses.
_ACCOUNT_PATTERNS = (
    r"[A-Z]{2}\d\d( ?[A-Z\d]{4}){3,7}( ?[A-Z\d]{1,3})?",  # IBAN
    r"\d{4}([- ]\d{4}){3}|\d{4}[- ]\d{6}[- ]\d{5}",  # Payment card
    r"([*xX•]{4}[- ]?){1,3}\d{4}",  # Masked payment card
    r"\d{3}-\d\d-\d{4}|\d{3}\.\d{3}\.\d{3}-\d\d",  # SSN, CPF
    r"([\dA-Fa-f]{2}:){5}[\dA-Fa-f]{2}",  # MAC address
)
_ADDRESS_PATTERNS = (
    rf"(?i:.*\d[a-z]?,? (\S+ ){{1,4}}({'|'.join(sorted(STREET_WORDS))})\b.*)",
    r"(?i:(\d+,? )?(rue|chemin|avenue|calle|avenida|via|viale|rua|ul\.) .*)",
    rf"(?i:.*\w[- ]?({STREET_SUFFIXES})\.? \d.*)",
    r"(?i:(p\.? ?o\.? box|flat|apt\.?|suite|studio) \d+\w?[,\s]+\w.*)",
    r".*\s[A-Z]{2} \d{5}(-\d{4})?",
    r"(?!(19|20)\d\d )\d{2,5} [A-Z][a-z]+ [A-Z][a-z]+.*",
)
_VALUE_REGEXES: dict[PIIType, re.Pattern[str]] = {
    "email": EMAIL_REGEX,
    "ip": re.compile(rf"(?!{_AMOUNT_OR_VERSION}){_IPV4}|(?=.*[a-f])(?=.*::|([^:]*:){{7}})[\da-f:]+"),
    "account": re.compile("|".join(_ACCOUNT_PATTERNS)),
    "phone": re.compile(rf"(?=(?:\D*\d){{9}})(?!\+\d+\.\d+$){_PHONE}|0[1-9]\d{{8,9}}"),
    "address": re.compile(rf"(?s)(?=.{{8,160}}$)(?=.*\d)(?=.*\s)({'|'.join(_ADDRESS_PATTERNS)})"),
}
EMBEDDED_PII_REGEX = re.compile(rf"\S@\w[-\w]*\.\w|(?<![\w.])(?=(?:[-()+./ ]{{0,2}}\d){{9}}){_PHONE}|\d{{9}}")
"""Finds an email address, a phone number or a long number within a text."""

_PHONE_WORDS = make_word_set(
    "phone telephone tel mobile mob cell cellphone fax telefon telefono telefone telefoon handy movil celular "
    "portable telefonnummer rufnummer mobil whatsapp msisdn phonenumber телефон 電話 電話番号 电话"
)
_ACCOUNT_WORDS = make_word_set(
    "account acct acc card cc creditcard iban ssn sin nino nhs passport licence license mrn pan konto kontonummer "
    "compte cuenta dni nif cpf bsn pesel aadhaar security national accountnumber cardnumber"
)
_ADDRESS_WORDS = make_word_set(
    "address addr street adresse anschrift strasse direccion indirizzo endereco adres domicilio адрес 住所 地址"
)
_QUALIFIER_WORDS = make_word_set("line home work private business main primary secondary") | KEY_WORDS | NUMBER_WORDS
_LONG_NUMBER_REGEX = re.compile(r"(?!-|\d+\.(?!0$)\d+$|[\d ]+ \d+\.\d+$)(?=(?:\D*\d){7})[-+\w()./*# ]+")
_TEXT_REGEX = re.compile(r"(?s)(?=.*[^\W\d_]).{4,}")
# A header keyword makes a weaker regex sufficient.
_KEYWORD_RULES: dict[PIIType, tuple[frozenset[str], re.Pattern[str]]] = {
    "phone": (_PHONE_WORDS, _LONG_NUMBER_REGEX),
    "account": (_ACCOUNT_WORDS, _LONG_NUMBER_REGEX),
    "address": (_ADDRESS_WORDS, _TEXT_REGEX),
    "username": (make_word_set("username login handle nickname benutzername screenname password"), _TEXT_REGEX),
    "ip": (make_word_set("ip ipv"), re.compile(_IPV4)),
}


def detect_pii_type(cells: ColumnCells) -> PIIType | None:
    if not cells.sample_values or set(cells.dtype.types) & {"datetime", "date", "time", "timedelta", "bool"}:
        return None
    header, value_type = cells.header, _detect_from_values(cells)
    if value_type in ("email", "ip"):
        return value_type
    if keyword_type := _detect_from_keyword(cells):
        return keyword_type
    if (
        value_type == "account"
        or (value_type == "address" and not header.contains_any(OBJECT_WORDS))
        or (value_type == "phone" and not header.denotes_code and not header.contains_any(POSTCODE_WORDS))
    ):
        return value_type
    if header.text == "user name" and not any(" " in text for text in cells.sample_values):
        return "username"
    return detect_name_type(cells)


def _detect_from_values(cells: ColumnCells) -> PIIType | None:
    sample = cells.sample_values
    if max(map(len, sample)) < 6 or (cells.dtype.types == ("float",) and "." in sample[0]):
        return None
    if len(sample) >= 3 and sum(map(_is_card_number, sample)) >= 0.9 * len(sample):
        return "account"
    return next((pii_type for pii_type, regex in _VALUE_REGEXES.items() if cells.get_match_ratio(regex) >= 0.5), None)


def _detect_from_keyword(cells: ColumnCells) -> PIIType | None:
    keyword = cells.header.get_last_word(_QUALIFIER_WORDS)
    for pii_type, (keywords, regex) in _KEYWORD_RULES.items():
        if keyword in keywords and cells.get_match_ratio(regex) >= 0.6:
            # "Billing address" may hold only "same" and "different", and "login" a few methods.
            has_few_labels = len(cells.value_counts) < 8 and not any("9" in mask for mask in cells.digit_mask_counts)
            return None if regex is _TEXT_REGEX and has_few_labels else pii_type
    return None


def _is_card_number(text: str) -> bool:
    """Return whether `text` has the length of a payment card number and a valid Luhn check digit."""
    return 12 <= len(text) <= 19 and text.isdecimal() and compute_luhn_digit(text[:-1]) == int(text[-1])
