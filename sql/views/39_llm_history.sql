/*
One row per run, LLM and example that it was asked about, including the dev examples that measure it.

- run_id, id: The run and the example.
- source, model, model_revision: The LLM that answered. `source` is `llm`, or its name under `[[sources]]`.
- trial: Whether the example was in [the LLM's trial](llm.md#which-examples-it-is-asked-about).
- reason: The reason that the LLM gave, if any.
- outcome, label, probabilities: [The outcome](llm.md#outcomes), the class if it named one, and its
  probability for each class.
- tokens, cost: For the prompt and the answer together.
*/
-- Every question that was put to an LLM.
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
    lc.cost,
    lc.source,
    lc.trial,
    la.reason
FROM llm_calls lc
JOIN examples ex ON ex.id = lc.example_id
JOIN datasets ds ON ds.id = ex.dataset_id
LEFT JOIN classes cl ON cl.id = lc.class_id
LEFT JOIN llm_answers la ON la.run_id = lc.run_id AND la.example_id = lc.example_id AND la.source = lc.source
