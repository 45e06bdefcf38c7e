"""One module per question of the report. Each runs its metrics and turns them into verdicts."""
