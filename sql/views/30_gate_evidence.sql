-- What each run knew of its machine edits: the random audit, the trial on dev, and the audit of the LLM.
SELECT ds.name AS dataset, g.run_id, g.kind, g.examples, g.for_edit, g.for_label, g.bound, g.passed
FROM gate_trials g
JOIN runs ru ON ru.id = g.run_id
JOIN datasets ds ON ds.id = ru.dataset_id
