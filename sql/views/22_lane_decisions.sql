-- One row per run and example: what was measured, where the example went, and what came of it.
SELECT
    ds.name AS dataset,
    rt.run_id,
    ex.key AS id,
    rd.name AS round,
    rev.split,
    rt.lane,
    rt.reason,
    rt.total,
    rt.aleatoric,
    rt.epistemic,
    rt.epistemic_share,
    rt.truncated,
    COALESCE(de.outcome, lc.outcome) AS outcome,
    was.name AS previous_label,
    cl.name AS label,
    de.weight,
    de.decided_by,
    de.decider,
    lc.prompt_hash,
    la.answers AS llm_answers
FROM routings rt
JOIN examples ex ON ex.id = rt.example_id
JOIN datasets ds ON ds.id = ex.dataset_id
JOIN rounds rd ON rd.id = ex.round_id
JOIN revisions rev ON rev.id = rt.revision_id
LEFT JOIN decisions de ON de.run_id = rt.run_id AND de.example_id = rt.example_id
LEFT JOIN classes was ON was.id = de.previous_class_id
LEFT JOIN classes cl ON cl.id = de.class_id
LEFT JOIN llm_calls lc ON lc.run_id = rt.run_id AND lc.example_id = rt.example_id
LEFT JOIN llm_answers la ON la.run_id = rt.run_id AND la.example_id = rt.example_id
