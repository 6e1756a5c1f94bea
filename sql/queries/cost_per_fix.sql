-- How many votes and tokens did each changed label take?
SELECT
    r.run_id,
    r.relabelled,
    COALESCE(v.votes, 0) AS votes,
    COALESCE(r.llm_tokens, 0) AS llm_tokens,
    r.llm_cost,
    CAST(COALESCE(v.votes, 0) AS DOUBLE PRECISION) / NULLIF(r.relabelled, 0) AS votes_per_fix,
    CAST(COALESCE(r.llm_tokens, 0) AS DOUBLE PRECISION) / NULLIF(r.relabelled, 0) AS tokens_per_fix
FROM run_summary r
LEFT JOIN (
    SELECT part_of_run, COUNT(*) AS votes
    FROM (
        SELECT DISTINCT part_of_run, id, voter
        FROM vote_history
        WHERE dataset = :dataset AND source NOT IN ('undo', 'ruling')
    ) each_once
    GROUP BY part_of_run
) v ON v.part_of_run = r.run_id
WHERE r.dataset = :dataset AND r.kind = 'curate' AND r.state = 'published' AND r.undone IS NULL
ORDER BY r.run_id
