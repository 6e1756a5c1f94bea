-- One row per example: the latest published decision that is not revoked, else the label as delivered.
SELECT
    dataset, id, round, split, held_out, text_a, text_b, original_label, label, weight,
    lane, reason, decided_by, decider, outcome, run_id
FROM label_states
WHERE event_id IN (SELECT MAX(id) FROM events GROUP BY dataset_id)
  -- SQLite starts from the test above. PostgreSQL may leave it until it has worked out every example at every
  -- event, but cannot turn this one into a join, and so applies it first.
  AND (event_id IN (SELECT MAX(id) FROM events GROUP BY dataset_id)) IS TRUE
