-- On how many examples, withdrawn ones included, do people, models and rules have the last word?
SELECT decided_by, COUNT(*) AS labels, COUNT(*) FILTER (WHERE weight = 0) AS dropped
FROM (
    SELECT decided_by, weight, ROW_NUMBER() OVER (PARTITION BY id ORDER BY event_id DESC) AS recency
    FROM decision_log
    WHERE dataset = :dataset AND undone_at_event IS NULL
) ranked
WHERE recency = 1
GROUP BY decided_by
ORDER BY decided_by
