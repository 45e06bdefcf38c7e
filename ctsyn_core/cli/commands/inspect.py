"""The `inspect` command."""

import sys
from typing import Annotated

from ctsyn_core.cli.console import print_message
from ctsyn_core.cli.input_loading import load_card, load_table
from ctsyn_core.cli.options import CardOption, TableArgument, declare_option
from ctsyn_core.table.read_options import ReadOptions


def inspect_table(
    file: TableArgument,
    *,
    card_path: CardOption = None,
    explain: Annotated[bool, declare_option("Also describe each column and list the rules.", "--explain")] = False,
    read_options: ReadOptions,
) -> None:
    """Print the table's card as JSON, to edit and pass back with --card."""
    from ctsyn_core.descriptions.findings import list_findings
    from ctsyn_core.descriptions.roles import assign_roles
    from ctsyn_core.table.card import infer_schema
    from ctsyn_core.table.codec import TableCodec
    from ctsyn_core.table.files import check_table_size, select_real_rows
    from ctsyn_core.table.scales.listing import list_scales

    rows = select_real_rows(load_table(file, read_options))
    check_table_size(rows)
    user_card = load_card(card_path)
    card = assign_roles(rows, user_card)
    schema = infer_schema(rows, card)
    sys.stdout.buffer.write(f"{schema.card.to_json()}\n".encode())  # JSON is UTF-8 in every locale.
    sys.stdout.flush()
    for finding in list_findings(rows, user_card, schema.card) if user_card else ():
        print_message(f'From the description of {finding.column}: {finding.text} (key "{finding.key}")')
    print_message(*(ambiguity.message for ambiguity in schema.ambiguities), style="yellow")
    codec = TableCodec.fit(rows, card) if (explain or user_card) and not schema.ambiguities else None
    if codec is not None:
        print_message(*codec.notes, style="yellow")
    if explain:
        for name, column_type in schema.column_types.items():
            print_message(f"{name}: {column_type.summary}. {column_type.note or ''}".strip())
        if codec is not None:
            print_message(*(f"Rule {rule.id}: {rule.text}" for rule in codec.rules))
            scales = [scale for scale in list_scales(codec, rows) if scale.id not in codec.card.rules_off]
            print_message(*(f"Rule {scale.id}: {scale.text}" for scale in scales))
