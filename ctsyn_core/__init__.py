"""CTSyn: synthetic rows for small tables. Public names are imported lazily, to keep the package import fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctsyn_core.ctbert.classifier import CTBertClassifier as CTBertClassifier
    from ctsyn_core.descriptions.roles import assign_roles as assign_roles
    from ctsyn_core.errors import CTSynError as CTSynError
    from ctsyn_core.evaluation.report import evaluate as evaluate
    from ctsyn_core.evaluation.study import cross_validate as cross_validate
    from ctsyn_core.export import ExportRequest as ExportRequest
    from ctsyn_core.export import run_export as run_export
    from ctsyn_core.resampler import CTSynSampler as CTSynSampler
    from ctsyn_core.synthesizer import Synthesizer as Synthesizer
    from ctsyn_core.table.card import TableCard as TableCard
    from ctsyn_core.table.files import read_table as read_table
    from ctsyn_core.table.files import write_table as write_table

_MODULES_BY_NAME = {
    "CTBertClassifier": "ctbert.classifier",
    "CTSynError": "errors",
    "CTSynSampler": "resampler",
    "ExportRequest": "export",
    "Synthesizer": "synthesizer",
    "TableCard": "table.card",
    "assign_roles": "descriptions.roles",
    "cross_validate": "evaluation.study",
    "evaluate": "evaluation.report",
    "read_table": "table.files",
    "run_export": "export",
    "write_table": "table.files",
}
__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)
