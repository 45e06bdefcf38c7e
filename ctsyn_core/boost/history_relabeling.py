"""Relabeling of whole histories, which keeps a constant target constant and a changing one's transitions real."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ctsyn_core.boost.ensemble import TEACHER_PROGRESS_STAGE
from ctsyn_core.boost.relabeler import TargetRelabeler
from ctsyn_core.boost.relabeling import fit_label_function, replace_target
from ctsyn_core.generators.histories.layout import sort_histories
from ctsyn_core.progress import ProgressCallback, ProgressUpdate
from ctsyn_core.sampling.histories import Histories, HistorySampler
from ctsyn_core.table.features import FloatArray


def create_relabeling_history_sampler(
    sampler: HistorySampler, rows: pd.DataFrame, progress: ProgressCallback
) -> HistorySampler:
    """Return `sampler` with its target predicted by a teacher fitted on `rows`. A blank target stays blank."""
    progress(ProgressUpdate(TEACHER_PROGRESS_STAGE, 0))
    codec = sampler.row_sampler.codec
    relabeler = TargetRelabeler(codec, rows)
    index, target, card = codec.feature_index, relabeler.target_index, codec.card
    if codec.target_index is None or card.target == card.time:
        return sampler  # A rule or the schedule determines the target.
    predict = fit_label_function(relabeler, sampler.sample_modeled_rows, sampler.rng, progress)
    people, real_values = card.find_people(rows), codec.columns.encode(rows)
    order = sort_histories(codec, codec.to_modeled(real_values), people)
    real_transitions = _encode_transitions(real_values[order, target], people.indices[order])
    constants = [i for name, i in index.value_features.items() if name in card.subject_level_columns and i != target]

    def relabel(histories: Histories) -> Histories:
        values, subjects = codec.apply_rules(histories.values), histories.subjects
        labels = predict(values)
        if card.target in card.subject_level_columns:
            labels = _select_subject_labels(labels, subjects, is_category=target in index.categories)
        labels = np.where(index.is_blank(values, target), values[:, target], labels)
        relabeled, is_invalid = replace_target(codec, histories.values, labels)
        changes = codec.apply_rules(relabeled)[:, constants] - values[:, constants]
        is_invalid |= (np.abs(changes) > 0).any(axis=1)
        if target in index.categories:
            transitions = _encode_transitions(labels, subjects)
            is_invalid |= (transitions >= 0) & ~np.isin(transitions, real_transitions)
        keeps_labels = np.isin(subjects, subjects[is_invalid])
        return Histories(np.where(keeps_labels[:, None], histories.values, relabeled), subjects)

    return replace(sampler, relabel=relabel)


def _select_subject_labels(labels: FloatArray, subjects: np.ndarray, *, is_category: bool) -> FloatArray:
    """Replace `labels` by each subject's most frequent one, or by their mean."""
    table = pd.DataFrame({"subject": subjects, "label": labels})
    if not is_category:
        return table.groupby("subject")["label"].transform("mean").to_numpy()
    modes = table.value_counts().reset_index().drop_duplicates("subject").set_index("subject")["label"]
    return modes[subjects].to_numpy()


def _encode_transitions(levels: FloatArray, subjects: np.ndarray) -> FloatArray:
    """Return a code for each row's level together with its previous row's, or -1 for a subject's first row."""
    return np.where(np.diff(subjects, prepend=-1) == 0, np.roll(levels, 1) * 2**20 + levels, -1)
