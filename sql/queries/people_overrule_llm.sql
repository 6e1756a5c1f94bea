-- How often do people overrule the LLM? Doubtful examples get most votes, so this is not the LLM's error rate.
SELECT
    l.run_id,
    l.model,
    COUNT(*) AS votes,
    COUNT(*) FILTER (WHERE v.answer <> l.label) AS against_llm,
    CAST(AVG(CASE WHEN v.answer <> l.label THEN 1.0 ELSE 0.0 END) AS DOUBLE PRECISION) AS share,
    l.source
FROM llm_history l
JOIN vote_history v ON v.dataset = l.dataset AND v.id = l.id
WHERE l.dataset = :dataset AND l.label IS NOT NULL AND v.counts AND v.answer NOT IN ('keep-hard', 'drop', 'skip')
GROUP BY l.run_id, l.source, l.model
ORDER BY l.run_id, l.source
