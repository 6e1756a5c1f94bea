/*
One row per run and test that [the gate](method.md#the-gate) made of edits without a vote.

- run_id, kind: The run, and `audit`, `dev` or `llm_audit`. If a group of edits passed and the whole did not,
  the group is named, as in `dev: from World to Health`.
- examples: The number of edits that were sampled, or of dev labels on which the rule was tried.
- for_edit, for_label: The votes for the edit, and for the old label. For `dev`, the number of proposals, and
  of dev labels that the same rule would overrule.
- bound, passed: The lower bound on fixes as a share of fixes and breaks, and whether the test was passed.
*/
-- What each run knew of its machine edits: the random audit, the trial on dev, and the audit of the LLM.
SELECT ds.name AS dataset, g.run_id, g.kind, g.examples, g.for_edit, g.for_label, g.bound, g.passed
FROM gate_trials g
JOIN runs ru ON ru.id = g.run_id
JOIN datasets ds ON ds.id = ru.dataset_id
