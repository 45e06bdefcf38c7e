import re

import numpy as np
import pytest

from ctsyn_core import TableCard, read_table
from ctsyn_core.cli import run_cli
from ctsyn_core.resources import RESOURCE_DIRECTORY
from ctsyn_core.training.corpus.corpus import Corpus
from ctsyn_core.training.corpus.sources import list_rdatasets_sources, load_corpus_tables


def test_corpus_excludes_short_tables_identifiers_and_duplicates(tmp_path_factory, clinic, capsys):
    directory, excluded_directory = tmp_path_factory.mktemp("tables"), tmp_path_factory.mktemp("excluded")
    for seed in range(3):
        rows = clinic(150, seed).assign(name=[f"P-{seed}{index:04}" for index in range(150)])
        rows.to_csv(directory / f"{seed}.csv", index=False)
    TableCard(description="Visits to a clinic").save(directory / "0.json")
    clinic(12).to_csv(directory / "short.csv", index=False)
    clinic(200, 9).to_csv(excluded_directory / "secret.csv", index=False)
    clinic(200, 9)[50:].iloc[:, ::-1].to_csv(directory / "subset.csv", index=False, sep=";")
    example = read_table(RESOURCE_DIRECTORY / "examples" / "penguins.csv").sample(300, random_state=0).iloc[:, 1:]
    example.set_axis(list("abcdefg"), axis=1).to_csv(directory / "renamed.csv", index=False)
    path = directory / "tables.corpus"
    assert run_cli(["corpus", str(directory), "--out", str(path), "--keep-out", str(excluded_directory)]) == 0

    output, tables = "".join(capsys.readouterr()), Corpus.load(path).tables
    assert "short.csv: A corpus table needs at least 60 rows" in output
    assert "subset.csv: It duplicates secret.csv" in output
    assert [table.name for table in tables] == ["0.csv", "1.csv", "2.csv"]
    assert tables[0].description == "Visits to a clinic"
    assert [feature.column for feature in tables[0].features] == list(clinic(1))
    np.testing.assert_array_equal(np.sort(tables[1].values[:, 2]), np.sort(clinic(150, 1).height))


def test_rdatasets_sources_have_descriptions_and_exclude_benchmarks():
    sources = {source.name: source for source in list_rdatasets_sources()}
    assert len(sources) > 1000
    assert not [
        name for name in sources if re.search("titanic|penguin|flights$|acs12|cps1985|sleepstudy", name.lower())
    ]
    (iris,) = load_corpus_tables([sources["datasets/iris"]], [], pytest.fail)
    assert iris.values.shape == (150, 5)
    assert "gender" in sources["AER/Affairs"].load()[1].columns["gender"].description
