"""Tokenization of column names, and keywords in English and the major European languages."""

import re
import unicodedata

_TOKEN_REGEX = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[^\W\d_A-Z]+|[A-Z]|\d+|[#%]")


def make_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def strip_accents(text: str) -> str:
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFKD", text.replace("ß", "ss").replace("ł", "l"))
    return "".join(character for character in decomposed if not unicodedata.combining(character))


KEY_WORDS = make_word_set("id ids uid uuid guid identifier identifiant key ref reference serial pk hash token kennung")
CODE_WORDS = make_word_set("code codigo codice cod kod sku isbn ean upc barcode")
NUMBER_WORDS = make_word_set("no nr num number nummer numero nbr #")
_CODE_SUFFIXES = KEY_WORDS | CODE_WORDS | NUMBER_WORDS
PERSON_WORDS = make_word_set(
    "patient pt customer cust client user member employee emp staff student pupil subject subj participant "
    "person respondent donor applicant candidate passenger guest buyer seller owner driver doctor physician "
    "nurse clinician surgeon teacher tutor agent rep salesperson manager mgr supervisor author reviewer "
    "contact holder cardholder policyholder tenant borrower player worker volunteer resident child parent "
    "mother father spouse guardian kin recipient sender assignee operator technician inspector cashier "
    "attendee subscriber visitor shopper household rater interviewer therapist athlete beneficiary payee "
    "gp coach referee speaker captain stylist pilot vet midwife carer mentor trainer instructor engineer caller "
    "officer consultant adviser advisor witness landlord dentist runner swimmer rider approver observer "
    "reporter requester creator tecnico vendedor responsable responsavel aluno conducteur fahrer medewerker "
    "bearbeiter клиент пациент сотрудник менеджер 顧客 顧客名 お客様名 担当 担当者 患者 客户 客户名 "
    "kunde kunden mitarbeiter mitglied mitglieds schuler teilnehmer patienten personal benutzer arzt "
    "ansprechpartner cliente paciente usuario empleado alumno paziente utente employe eleve klant klient"
)
SUBJECT_WORDS = make_word_set(
    "patient subject subj participant respondent customer client user person student employee member kunde"
)
"""Headers that on their own mark a column of integers as person codes."""
DATA_SUBJECT_WORDS = SUBJECT_WORDS | make_word_set(
    "pt cust emp pupil donor applicant candidate passenger guest buyer cardholder policyholder tenant borrower player "
    "volunteer resident child attendee subscriber visitor shopper household athlete beneficiary runner swimmer rider "
    "aluno клиент пациент 顧客 顧客名 お客様名 患者 客户 客户名 kunden mitglied mitglieds schuler teilnehmer patienten "
    "benutzer cliente paciente usuario alumno paziente utente eleve klant klient"
)
"""The people whom a table is about."""
ROLE_WORDS = (PERSON_WORDS - DATA_SUBJECT_WORDS) | {"by", "to"}
"""People who usually only handle a record, such as a manager or a doctor."""
RECORD_WORDS = make_word_set(
    "order invoice transaction txn booking reservation session encounter admission case claim policy "
    "receipt loan contract shipment auftrag auftrags bestell rechnung rechnungs pedido factura commande"
)
POSTCODE_WORDS = make_word_set("zip zipcode postcode postal plz postleitzahl cep fips")
LOCATION_WORDS = POSTCODE_WORDS | make_word_set(
    "country state county city town region district province area "
    "site store shop branch depot warehouse plant station airport location hospital clinic ward school "
    "campus building room office land stadt ort filiale ville pays ciudad pais municipality borough"
)
OBJECT_WORDS = make_word_set(
    "product item part sku model brand make company firm organisation organization vendor supplier "
    "manufacturer mfr department dept team group category type species breed variety drug medication diagnosis "
    "icd course class project plan service job occupation role industry sector language colour color file "
    "host gene test event campaign device machine material produkt artikel firma producto produit business"
)
NON_PERSON_WORDS = LOCATION_WORDS | OBJECT_WORDS
DATE_WORDS = make_word_set(
    "date day dt dob datum fecha data jour tag time timestamp ts at on when month period expiry expires exp "
    "expiration valid born birth birthday created updated start end due since until ymd yyyymmdd yyyymm"
)
SEQUENCE_WORDS = make_word_set(
    "time timepoint date day days week weeks month months quarter year years yr period hour visit wave round session "
    "trial cycle occasion season episode term semester seq sequence step line position pos t tag woche monat jahr "
    "zeit besuch jour semaine mois annee visite dia semana mes ano visita giorno settimana mese anno"
)
_COMPOUND_REGEX = re.compile(
    f"({'|'.join(sorted(PERSON_WORDS | RECORD_WORDS | NON_PERSON_WORDS))})(id|no|nr|nummer|number|code|ref|name)"
)


class ColumnHeader:
    """A column name as lowercase words: "custID", "Cust. ID" and "custid" all become ["cust", "id"]."""

    def __init__(self, name: str) -> None:
        self.words: list[str] = []
        for token in map(str.lower, _TOKEN_REGEX.findall(strip_accents(name))):
            self.words += match.groups() if (match := _COMPOUND_REGEX.fullmatch(token)) else [token]
        self.text = " ".join(self.words)

    def contains_any(self, words: frozenset[str]) -> bool:
        return not words.isdisjoint(self.words)

    def get_last_word(self, ignored_words: frozenset[str] = frozenset()) -> str:
        """Return the last word that is neither a number nor in `ignored_words`: in English, the head noun."""
        return next((word for word in reversed(self.words) if not word.isdigit() and word not in ignored_words), "")

    def ends_with_any(self, words: frozenset[str]) -> bool:
        return self.get_last_word() in words

    @property
    def denotes_code(self) -> bool:
        """True for "order no" and "id_cliente"; false for "no of orders"."""
        has_code_prefix = len(self.words) == 2 and self.words[0] in {"id", "cod", "codigo", "codice"}
        return has_code_prefix or self.ends_with_any(_CODE_SUFFIXES)

    def refers_to_any(self, words: frozenset[str]) -> bool:
        """Return whether the header is one of `words` or its code: "customer" or "customer id", not "customer age"."""
        return self.get_last_word(_CODE_SUFFIXES) in words


def humanize_name(name: str) -> str:
    """Convert a column name to a phrase: "unit_price" and "UnitPrice" become "Unit price"."""
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|_|(?<=[a-z]{2})[.-](?=[a-z]{2})", " ", name).split()
    if words == [name] or not words:
        return name
    phrase = " ".join(word.lower() if word.istitle() else word for word in words)
    return phrase[0].upper() + phrase[1:] if words[0].islower() or words[0].istitle() else phrase
