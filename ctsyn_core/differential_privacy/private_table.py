"""The boundary of the guarantee: real rows and a card go in, and only public or noisy information comes out."""

import numpy as np
import pandas as pd

from ctsyn_core.differential_privacy.domain import ColumnDomain, create_domain
from ctsyn_core.differential_privacy.mechanisms import PrivacyAccountant
from ctsyn_core.differential_privacy.surrogate_table import sample_surrogate_table
from ctsyn_core.errors import CTSynError
from ctsyn_core.formatting import format_list
from ctsyn_core.table.card import ESTIMATE_SOURCE, TableCard, infer_schema
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.dtypes import cell_to_text
from ctsyn_core.table.files import FileFormat, check_table_size

MAX_PRIVATE_COLUMNS = 100
_KEY_TYPES = {"identifier", "person_code"}
_UNLEARNED_TYPES = _KEY_TYPES | {"excluded", "personal", "placeholder", "text"}


def create_private_table(
    rows: pd.DataFrame, card: TableCard, epsilon: float, seed: int
) -> tuple[pd.DataFrame, TableCard]:
    """Return a table and its card that are `epsilon`-differentially private with respect to each person in `rows`."""
    check_table_size(rows)
    series = {cell_to_text(label): column for label, column in rows.items()}
    domains = find_domains(list(series), card)
    _refuse_undeclared_structure(rows, card, domains)

    # One row per person bounds a person's contribution. Like the noise, the choice does not depend on `seed`.
    shuffled = np.random.default_rng().permutation(len(rows))
    chosen_rows = shuffled[card.find_people(rows).select_rows(shuffled).first_rows]
    values = np.column_stack([domain.encode(series[name])[chosen_rows] for name, domain in domains.items()])
    table = sample_surrogate_table(values, domains, card, PrivacyAccountant(epsilon), np.random.default_rng(seed))

    column_cards = {name: domain.card for name, domain in domains.items()}
    for name in series.keys() - domains.keys():
        type_name = card.columns.get(name, ColumnCard()).type
        is_key = type_name in _KEY_TYPES or (name in card.subject_columns and type_name != "excluded")
        table[name] = [f"ID{index:05}" for index in range(len(table))] if is_key else ""
        column_cards[name] = ColumnCard(type="identifier" if is_key else "excluded")
    source = FileFormat.of(rows)
    public_format = FileFormat(file_type=source.file_type, suffix=source.suffix, separator=source.separator)
    public_card = TableCard(
        description=card.description,
        target=card.target if card.target in domains else "",
        columns={name: column_cards[name] for name in series},
        relations=card.relations,
        rules=card.rules,
        source=ESTIMATE_SOURCE,
        subject="",
        min_people=1,
    )
    return public_format.attach_to(table[list(series)].set_axis(rows.columns, axis="columns")), public_card


def find_undeclared_columns(column_names: list[str], card: TableCard) -> list[str]:
    """Return the columns for which `card` neither declares a domain nor says that they are not learned."""
    return [name for name, domain in _create_domains(column_names, card).items() if domain is None]


def find_domains(column_names: list[str], card: TableCard) -> dict[str, ColumnDomain]:
    candidates = _create_domains(column_names, card)
    domains = {name: domain for name, domain in candidates.items() if domain is not None}
    if undeclared := [name for name in candidates if name not in domains]:
        raise CTSynError(
            f"Differential privacy needs the possible values of {format_list(f'"{name}"' for name in undeclared)}, "
            'since values taken from the rows would leak. In the card, give each column its "levels", or its "min" and '
            '"max", from what is publicly known, or set its "type" to "excluded".'
        )
    if not 1 <= len(domains) <= MAX_PRIVATE_COLUMNS:
        raise CTSynError(
            f"Differential privacy needs 1 to {MAX_PRIVATE_COLUMNS} learned columns, but the card has {len(domains)}."
        )
    return domains


def _create_domains(column_names: list[str], card: TableCard) -> dict[str, ColumnDomain | None]:
    """Map each learned column to its declared domain, or to None."""
    cards = {name: card.columns.get(name, ColumnCard()) for name in column_names if name not in card.subject_columns}
    return {name: create_domain(name, each) for name, each in cards.items() if each.type not in _UNLEARNED_TYPES}


def _refuse_undeclared_structure(rows: pd.DataFrame, card: TableCard, domains: dict[str, ColumnDomain]) -> None:
    """Raise if the rows show something that the card must state. Acting on it unasked would depend on the rows."""
    column_cards = {name: ColumnCard(role=column.role) for name, column in card.columns.items()}
    inferred = infer_schema(rows, TableCard(subject=card.subject, target=card.target, columns=column_cards)).card
    if card.subject is None and inferred.subject:
        raise CTSynError(
            f"The table seems to have several rows for each {format_list(inferred.subject_columns)}. To protect whole "
            'people, name that in the card as "subject". If each row is another person, set "subject" to "".'
        )
    for name in domains.keys() - {name for name, column in card.columns.items() if column.levels}:
        declared, detected = card.columns[name], inferred.columns[name]
        if detected.decimal == "," and not declared.decimal:
            raise CTSynError(f'"{name}" seems to have decimal commas. State its "decimal" mark in the card.')
        if detected.day_first and declared.day_first is None:
            raise CTSynError(f'"{name}" seems to have the day before the month. State its "day_first" in the card.')
