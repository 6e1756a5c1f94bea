-- How many wrong labels does each round have left, by the latest run that judged or certified it?
SELECT round, run_id, examples, value AS wrong, low, high, certified
FROM (
    SELECT e.*, ROW_NUMBER() OVER (PARTITION BY e.round ORDER BY e.run_id DESC) AS recency
    FROM error_estimates e
    JOIN run_summary r ON r.run_id = e.run_id
    WHERE e.dataset = :dataset AND e.measure = 'wrong_after' AND r.undone IS NULL
) ranked
WHERE recency = 1
ORDER BY round
