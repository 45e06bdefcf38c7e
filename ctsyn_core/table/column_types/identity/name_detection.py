"""Heuristics that distinguish person names and usernames from labels, locations and companies."""

import re
from collections.abc import Iterable

from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import PIIType
from ctsyn_core.table.column_types.identity import name_lists
from ctsyn_core.table.column_types.identity.name_lists import count_full_names, load_known_names, tokenize_name
from ctsyn_core.table.column_types.identity.name_spelling import (
    CERTAIN_NAME_SCORE,
    contains_non_person_words,
    score_name_spelling,
)
from ctsyn_core.table.header_keywords import NON_PERSON_WORDS, PERSON_WORDS, ColumnHeader, make_word_set

NAME_REGEX = re.compile(rf"(?=.{{2,60}}$){name_lists.LETTERS}(?:[-'’.,/\s()\"]+{name_lists.LETTERS}){{0,7}}[.)\"]*")
_UNSPACED_NAME_REGEX = re.compile(r"[\u3040-\u9fff\u1100-\u11ff]{2,9}")
_USERNAME_REGEX = re.compile(r"(?![-\da-f]+$)[a-z]+([._-][a-z]+)*\d{0,4}")
_COMPANY_REGEX = re.compile(
    r"(?i)&(?=.*\b(sons?|co)\b)|.\b(ltd|limited|llc|llp|inc|corp|corporation|co|plc|gmbh|ag|kg|ohg|sarl|sas|srl|spa"
    r"|bv|nv|ab|oy|pty|ltda|s\.[al]|s\.r\.l|b\.v|holdings?|partners|industries|solutions|systems|services"
    r"|logistics|traders|foods|labs|motors|supplies|bakery|cafe|café|hotel|clinic|dental)\.?$"
)
_FIRST_NAME_HEADER_REGEX = re.compile(
    r"\b((first|given|fore|middle|christian|f) ?name|vorname|prenom|voornaam|imie|"
    r"etunimi|eesnimi|fornamn|fornavn|keresztnev|prenume)\b|^first$"
)
_LAST_NAME_HEADER_REGEX = re.compile(
    r"\b((last|family|sur|maiden|l) ?name|nachname|familienname|apellidos?|cognome|sobrenome|achternaam|"
    r"sukunimi|perekonnanimi|efternamn|efternavn|etternavn|prijmeni|priezvisko|prezime|priimek|vezeteknev|soyad[iı]?|"
    r"pavarde|uzvards|familienaam|επωνυμο|прізвище|nazwisko|nom de famille|фамилия)\b|^last$"
)
_NAME_WORDS = make_word_set(
    "name names fullname nom nombre nome naam navn namn имя фио 姓名 氏名 名前 ονομα اسم الاسم שם नाम ชื่อ 이름 성명 "
    "isim nimi jmeno nume nama"
)
_NAME_STOP_WORDS = make_word_set("full legal display preferred your complet completo of the s what is emergency")
_GENERIC_WORDS = make_word_set("col column field value var variable data info entry other unnamed who lead with for")
_ROLE_WORDS = PERSON_WORDS | {"by", "who"}
_MONTH_FIRST_NAMES = make_word_set("april may june august")


def detect_name_type(cells: ColumnCells) -> PIIType | None:
    """Return "name", "first_name", "last_name" or "username" if `cells` hold such values."""
    name_type = _classify_names(cells) if cells.get_match_ratio(NAME_REGEX) >= 0.8 else None
    return "username" if name_type in (None, "name") and _contains_usernames(cells) else name_type


def contains_person_names(cells: ColumnCells) -> bool:
    """Return whether full names are embedded in longer values, such as a payee line or a crew list."""
    phrases = [text for text in cells.sample_values if " " in text and not _COMPANY_REGEX.search(text)]
    if _is_role_header(cells.header):
        return any(map(count_full_names, phrases))
    enumerations = [text for text in phrases if re.search("[;,&/+]| and ", text)]
    return 2 * sum(count_full_names(text) > 1 for text in enumerations) > len(cells.sample_values)


def mentions_person(text: str, *, is_strict: bool) -> bool:
    """Return whether a phrase has a full name or a title, or, unless `is_strict`, a capitalized first name."""
    words = name_lists.NAME_WORD_REGEX.findall(text)
    if len(words) < 2:
        return False
    if count_full_names(text) or any(word.istitle() and word.lower() in name_lists.HONORIFICS for word in words[:-1]):
        return True
    names = [tokenize_name(word) for word in words if word.istitle() and len(word) > 2 and not is_strict]
    return any(word in load_known_names("first") for name in names for word in name)


def _is_role_header(header: ColumnHeader) -> bool:
    """Return whether `header` denotes a person by role, such as "manager" or "approved by"."""
    return header.ends_with_any(_ROLE_WORDS) or header.text in ("assigned to", "reports to")


def _contains_usernames(cells: ColumnCells) -> bool:
    """Detect values such as "jsmith" under a role header. Codes share one stem, and labels are common words."""
    if not _is_role_header(cells.header) or cells.get_match_ratio(_USERNAME_REGEX) < 0.9:
        return False
    stems = {tuple(re.findall("[a-z]{3,}", text)) for text in cells.sample_values}
    return len(stems) >= 5 and sum(map(_has_common_word, stems)) <= 0.2 * len(stems)


def _classify_names(cells: ColumnCells) -> PIIType | None:
    header = cells.header
    if not (names := [words for text in cells.sample_values if (words := tokenize_name(text))]):
        return None
    if _FIRST_NAME_HEADER_REGEX.search(header.text):
        return "first_name"
    if _LAST_NAME_HEADER_REGEX.search(header.text):
        return "last_name"
    has_name_word, qualifiers = header.contains_any(_NAME_WORDS), set(header.words) - _NAME_WORDS - _NAME_STOP_WORDS
    is_person_name = has_name_word and (not qualifiers or bool(qualifiers & PERSON_WORDS))
    is_object_name = has_name_word and not is_person_name and header.contains_any(NON_PERSON_WORDS)
    is_person_name |= cells.name.strip() in _NAME_WORDS  # Tokenization splits some scripts.
    if is_object_name or header.refers_to_any(NON_PERSON_WORDS) or _are_companies(cells.sample_values):
        return None
    name_type = "name" if is_person_name else _classify_unlabeled_names(cells, names)
    # "Name" and "Subject" also head airports and courses. Known names are tested first, since the lexicons load slowly.
    is_doubtful = name_type == "name" and 2 * sum(map(_has_known_name, names)) < len(names)
    return None if is_doubtful and contains_non_person_words(names) else name_type


def _classify_unlabeled_names(cells: ColumnCells, names: list[list[str]]) -> PIIType | None:
    header = cells.header
    # "Paid by" with few values lists payment methods.
    is_role = _is_role_header(header) and (len(names) >= 10 or not header.contains_any(make_word_set("paid pay")))
    full_names = [words for words in names if len(words) > 1]
    if 2 * len(full_names) > len(names):
        return "name" if _are_full_names(cells, full_names, is_role=is_role) else None
    return _classify_single_names(cells, names, is_role=is_role)


def _classify_single_names(cells: ColumnCells, names: list[list[str]], *, is_role: bool) -> PIIType | None:
    prefixes = [text.split()[0].rstrip(".").lower() for text in cells.sample_values if " " in text]
    honorific_count = sum(prefix in name_lists.HONORIFICS for prefix in prefixes)
    if 2 * honorific_count > len(names) > 1 or (is_role and len(names) >= 12):
        return "name"
    # Chinese, Japanese and Korean names have no space after the family name.
    unspaced = [words[0] for words in names if _UNSPACED_NAME_REGEX.fullmatch(words[0])]
    family_name_count = sum(any(word[:end] in load_known_names("last") for end in (1, 2, 3)) for word in unspaced)
    if family_name_count >= max(0.8 * len(names), 2 if is_role else 6):
        return "name"
    if len(names) < (2 if is_role else 6):
        return None
    candidates = [words[0] for words in names if len(words[-1].encode()) > 2 and words[0] not in _MONTH_FIRST_NAMES]
    first_name_ratio = sum(word in load_known_names("first") for word in candidates) / len(names)
    if first_name_ratio >= (0.6 if is_role else 0.7):
        return "first_name"
    last_name_ratio = sum(word in load_known_names("last") for word in candidates) / len(names)
    min_ratio, min_count = (0.7, 3) if is_role else (0.85, 15)
    if last_name_ratio >= min_ratio and len(names) >= min_count:
        return "last_name"
    is_word = cells.get_match_ratio(name_lists.LETTERS_REGEX) >= 0.8
    is_unexplained = is_word and (is_role or not _has_common_word(_list_header_words(cells.header)))
    if not is_unexplained or score_name_spelling(cells) < CERTAIN_NAME_SCORE:
        return None
    return "first_name" if first_name_ratio > last_name_ratio else "last_name"


def _are_full_names(cells: ColumnCells, names: list[list[str]], *, is_role: bool) -> bool:
    sample, count = cells.sample_values, len(names)
    is_capitalized = sum(text in (text.title(), text.upper()) for text in sample) > 0.7 * len(sample)
    if not is_capitalized and not is_role and count < 5:
        return False
    # Labels share words ("First Owner", "Second Owner") more than names do.
    first_words, last_words = {words[0] for words in names}, {words[-1] for words in names}
    if len(first_words) < min(0.6 * count, 10) or len(last_words) < min(0.7 * count, 10):
        return False
    first_name_count = sum(map(_has_first_name, names))
    last_name_count = sum(words[-1] in load_known_names("last") for words in names)
    if is_role:
        return first_name_count >= 0.3 * count or (is_capitalized and count >= 4)
    if count < 3:
        return first_name_count == last_name_count == count
    if first_name_count >= (0.35 if last_name_count >= 0.5 * count else 0.6) * count:
        return True
    # The name lists are incomplete, so assume names unless single words, common words or the header indicate labels.
    header_words = _list_header_words(cells.header)
    if not is_capitalized or count < max(0.9 * len(sample), 12 if header_words else 4):
        return False
    return not _has_common_word(header_words) and sum(map(_has_common_word, names)) <= 0.2 * count


def _list_header_words(header: ColumnHeader) -> set[str]:
    return {word for word in header.words if len(word) > 2 and word.isalpha()} - _GENERIC_WORDS


def _has_first_name(words: list[str]) -> bool:
    """Return whether `words` start with a first name or an initial, optionally after a known last name."""
    candidates = words[:2] if words[0] in load_known_names("last") else words[:1]
    return any(len(word) == 1 or word in load_known_names("first") for word in candidates)


def _has_known_name(words: list[str]) -> bool:
    return any(word in load_known_names("first") or word in load_known_names("last") for word in words)


def _has_common_word(words: Iterable[str]) -> bool:
    return any(len(word) > 2 and word in name_lists.load_common_words() for word in words)


def _are_companies(texts: list[str]) -> bool:
    """Return whether most `texts` are company names, and none of the others is a known person name."""
    others = [words for text in texts if not _COMPANY_REGEX.search(text) and (words := tokenize_name(text))]
    others = [words for words in others if len(words) == 1 or not _has_common_word(words[-1:])]
    return 2 * len(others) < len(texts) and not any(
        words[0] in load_known_names("first") or words[-1] in load_known_names("last") for words in others
    )
