-- Which labels keep changing? They may show a gap in the guidelines.
SELECT id, COUNT(*) AS edits, MIN(run_id) AS first_run, MAX(run_id) AS last_run
FROM decision_log
WHERE dataset = :dataset AND label <> previous_label AND undone_at_event IS NULL
GROUP BY id
HAVING COUNT(*) > 1
ORDER BY edits DESC, id
