-- How many edits were made, by round, lane and class? Undone ones are left out.
SELECT round, lane, previous_label, label, COUNT(*) AS edits
FROM decision_log
WHERE dataset = :dataset AND label <> previous_label AND undone_at_event IS NULL
GROUP BY round, lane, previous_label, label
ORDER BY round, lane, previous_label, label
