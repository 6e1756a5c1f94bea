-- Why does this example have this label?
SELECT event_id, event, created_at, run_id, previous_label, label, weight, lane, reason, decided_by, decider, revoked
FROM label_history
WHERE dataset = :dataset AND id = :id
ORDER BY event_id, run_id
