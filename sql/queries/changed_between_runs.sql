-- Which labels or weights did decisions and undos change between two runs?
-- Examples that arrived in between count from their delivery.
WITH span AS (
    SELECT a.event_id AS earlier, b.event_id AS later
    FROM run_summary a, run_summary b
    WHERE a.dataset = :dataset AND a.run_id = CAST(:earlier AS BIGINT)
      AND b.dataset = :dataset AND b.run_id = CAST(:later AS BIGINT)
), touched AS (
    SELECT DISTINCT d.id
    FROM decision_log d, span
    WHERE d.dataset = :dataset
      AND ((d.event_id > span.earlier) <> (d.event_id > span.later)
        OR (d.undone_at_event > span.earlier) <> (d.undone_at_event > span.later))
), standing AS (
    SELECT
        d.id, d.round, d.label, d.weight, d.decided_by,
        FIRST_VALUE(d.previous_label) OVER (PARTITION BY d.id ORDER BY d.event_id) AS delivered,
        CASE WHEN d.event_id <= span.earlier AND COALESCE(d.undone_at_event > span.earlier, TRUE)
            THEN d.event_id END AS stood,
        CASE WHEN d.event_id <= span.later AND COALESCE(d.undone_at_event > span.later, TRUE)
            THEN d.event_id END AS stands
    FROM decision_log d, span
    WHERE d.dataset = :dataset AND d.id IN (SELECT id FROM touched)
), compared AS (
    SELECT
        id,
        MIN(round) AS round,
        COALESCE(MIN(label) FILTER (WHERE stood = last_stood), MIN(delivered)) AS earlier_label,
        COALESCE(MIN(label) FILTER (WHERE stands = last_stands), MIN(delivered)) AS later_label,
        COALESCE(MIN(weight) FILTER (WHERE stood = last_stood), MIN(delivered_weight)) AS earlier_weight,
        COALESCE(MIN(weight) FILTER (WHERE stands = last_stands), MIN(delivered_weight)) AS later_weight,
        COALESCE(MIN(decided_by) FILTER (WHERE stands = last_stands), 'source') AS decided_by
    FROM (
        SELECT
            *,
            MAX(stood) OVER (PARTITION BY id) AS last_stood,
            MAX(stands) OVER (PARTITION BY id) AS last_stands,
            CASE WHEN delivered IS NULL THEN 0.0 ELSE 1.0 END AS delivered_weight
        FROM standing
    ) marked
    GROUP BY id
)
SELECT * FROM compared
WHERE COALESCE(earlier_label, '') <> COALESCE(later_label, '') OR earlier_weight <> later_weight
ORDER BY id
