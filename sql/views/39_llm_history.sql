-- Every question that was put to the LLM.
SELECT
    ds.name AS dataset,
    lc.run_id,
    ex.key AS id,
    lc.model,
    lc.model_revision,
    lc.outcome,
    cl.name AS label,
    lc.probabilities,
    lc.prompt_tokens + lc.completion_tokens AS tokens,
    lc.cost
FROM llm_calls lc
JOIN examples ex ON ex.id = lc.example_id
JOIN datasets ds ON ds.id = ex.dataset_id
LEFT JOIN classes cl ON cl.id = lc.class_id
