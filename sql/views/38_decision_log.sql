/*
One row per decision. It is the quickest view for counting edits.

- run_id, event_id: The run that made the decision, and the event at which it became current.
- id, round: The example and its round.
- lane, reason, outcome: Who was asked about the example, why, and what was decided.
- previous_label, label, weight: The label before the decision, if any, and the label and weight after it.
- decided_by, decider: [Who decided](#who-decided).
- undone_at_event: The undo that took the decision back, or the corrected delivery that replaced it.
*/
-- Every published decision. It reads no routing, so it stays quick however many examples there are.
SELECT
    ds.name AS dataset,
    de.run_id,
    de.event_id,
    ex.key AS id,
    rd.name AS round,
    de.lane,
    de.reason,
    de.outcome,
    was.name AS previous_label,
    cl.name AS label,
    de.weight,
    de.decided_by,
    de.decider,
    undone.event_id AS undone_at_event
FROM decisions de
JOIN events ev ON ev.id = de.event_id
JOIN datasets ds ON ds.id = ev.dataset_id
JOIN examples ex ON ex.id = de.example_id AND ex.dataset_id = ds.id
JOIN rounds rd ON rd.id = ex.round_id
LEFT JOIN classes was ON was.id = de.previous_class_id
JOIN classes cl ON cl.id = de.class_id
LEFT JOIN revocations undone ON undone.decision_id = de.id
