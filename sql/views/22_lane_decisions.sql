/*
One row per run and example, whether or not the run decided it. Filter on `run_id` or `id`.

- run_id, id, round, split: The run, the example, its round and its split.
- lane, reason: Who was asked about the example, and why.
- total, aleatoric, epistemic, epistemic_share: The teachers' [uncertainty](method.md#measure) in nats, its
  two parts, and the epistemic part's share of the total.
- truncated: Whether the text was too long for a teacher to read whole.
- out_of_sample: Whether it was scored only by teachers that had not trained on it.
- doubt: The probability that the label is wrong, before any answer from the LLM or any vote.
- outcome: The decision's outcome. With no decision, `held` for a held proposal, or [the LLM's
  outcome](llm.md#outcomes).
- previous_label, label, weight, decided_by, decider: The decision, if there is one, as in
  [`decision_log`](#decision_log).
- soft_label: The decision's probabilities, as JSON in the order of the classes.
- prompt_hash, llm_answers, llm_probabilities: A hash of the LLM's prompt, its answers and its probabilities.
  If several LLMs answered, this is the first in the settings; [`llm_history`](#llm_history) has all.
- revoked: Whether the decision has since been undone.
*/
-- One row per run and example: what was measured, where the example went, and what came of it.
SELECT
    ds.name AS dataset,
    rt.run_id,
    ex.key AS id,
    rd.name AS round,
    rev.split,
    COALESCE(de.lane, CASE WHEN rq.id IS NULL THEN rt.lane ELSE 'human' END) AS lane,
    COALESCE(de.reason, rq.reason, rt.reason) AS reason,
    rt.total,
    rt.aleatoric,
    rt.epistemic,
    rt.epistemic_share,
    rt.truncated,
    COALESCE(de.outcome, CASE WHEN he.run_id IS NULL THEN lc.outcome ELSE 'held' END) AS outcome,
    was.name AS previous_label,
    cl.name AS label,
    de.weight,
    de.decided_by,
    de.decider,
    lc.prompt_hash,
    la.answers AS llm_answers,
    rt.out_of_sample,
    rt.doubt,
    lc.probabilities AS llm_probabilities,
    de.soft_label,
    EXISTS (SELECT 1 FROM revocations v WHERE v.decision_id = de.id) AS revoked
FROM routings rt
JOIN examples ex ON ex.id = rt.example_id
JOIN datasets ds ON ds.id = ex.dataset_id
JOIN rounds rd ON rd.id = ex.round_id
JOIN revisions rev ON rev.id = rt.revision_id
LEFT JOIN decisions de ON de.run_id = rt.run_id AND de.example_id = rt.example_id
LEFT JOIN classes was ON was.id = de.previous_class_id
LEFT JOIN classes cl ON cl.id = de.class_id
LEFT JOIN requests rq ON rq.example_id = rt.example_id AND rq.id = (
    SELECT MIN(q.id) FROM requests q
    -- The + keeps SQLite from reading all of the run's requests for each example.
    WHERE q.example_id = rt.example_id AND +q.run_id = rt.run_id AND q.reason NOT IN ('llm_audit', 'check', 'recheck')
)
LEFT JOIN held_edits he ON he.run_id = rt.run_id AND he.example_id = rt.example_id
LEFT JOIN llm_calls lc ON lc.run_id = rt.run_id AND lc.example_id = rt.example_id AND NOT EXISTS (
    SELECT 1 FROM llm_calls c WHERE c.run_id = lc.run_id AND c.example_id = lc.example_id AND c.position < lc.position
)
LEFT JOIN llm_answers la ON la.run_id = rt.run_id AND la.example_id = rt.example_id AND la.source = lc.source
