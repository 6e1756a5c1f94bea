/*
One row per delivery of an example, move between splits, decision, or undo of a decision. Order by `event_id`.

- id: The example.
- event_id, event, created_at, run_id: The event, as in [`dataset_events`](#dataset_events).
- split: The example's split at that time.
- previous_label, label, weight: The label before the event, and the label and weight after it.
- lane, reason, outcome: Those of the decision. A row that is no decision has the reason `delivered`,
  `held_out`, `returned`, `undone`, `withdrawn` or `verified`. For a corrected delivery, the reason says what
  changed: `text`, `label`, `split`, `votes`, `columns` or `restored`.
- decided_by, decider: [Who decided](#who-decided). For a delivery the decider is its file. An undo is decided
  by `operator`.
- revoked: Whether the decision has since been undone.
*/
-- Each delivery, move between splits, decision and undo on an example. Order by event_id.
SELECT
    ds.name AS dataset,
    ex.key AS id,
    ev.id AS event_id,
    ev.kind AS event,
    ev.created_at,
    ev.run_id,
    rev.split,
    CAST(NULL AS TEXT) AS previous_label,
    cl.name AS label,
    CASE WHEN rev.class_id IS NULL THEN 0.0 ELSE 1.0 END AS weight,
    'none' AS lane,
    COALESCE(
        rev.change, CASE WHEN ev.kind <> 'hold_out' THEN 'delivered' WHEN rev.held_out THEN 'held_out' ELSE 'returned' END
    ) AS reason,
    CAST(NULL AS TEXT) AS outcome,
    'source' AS decided_by,
    dl.file_name AS decider,
    FALSE AS revoked
FROM revisions rev
JOIN examples ex ON ex.id = rev.example_id
JOIN datasets ds ON ds.id = ex.dataset_id
JOIN events ev ON ev.id = rev.event_id
JOIN deliveries dl ON dl.id = rev.delivery_id
LEFT JOIN classes cl ON cl.id = rev.class_id
UNION ALL
SELECT
    ds.name, ex.key, ev.id, ev.kind, ev.created_at, de.run_id, rev.split, was.name, cl.name, de.weight,
    de.lane, de.reason, de.outcome, de.decided_by, de.decider,
    EXISTS (SELECT 1 FROM revocations v WHERE v.decision_id = de.id)
FROM decisions de
JOIN examples ex ON ex.id = de.example_id
JOIN datasets ds ON ds.id = ex.dataset_id
JOIN events ev ON ev.id = de.event_id
JOIN revisions rev ON rev.id = de.revision_id
LEFT JOIN classes was ON was.id = de.previous_class_id
JOIN classes cl ON cl.id = de.class_id
UNION ALL
-- An undo gives the label that stood after it.
SELECT
    ds.name, ex.key, ev.id, ev.kind, ev.created_at, de.run_id, rev.split, was.name, cl.name,
    COALESCE(kept.weight, CASE WHEN rev.class_id IS NULL THEN 0.0 ELSE 1.0 END),
    de.lane, 'undone', CAST(NULL AS TEXT), 'operator', ev.actor, FALSE
FROM revocations rv
JOIN decisions de ON de.id = rv.decision_id
JOIN examples ex ON ex.id = de.example_id
JOIN datasets ds ON ds.id = ex.dataset_id
JOIN events ev ON ev.id = rv.event_id AND ev.kind = 'undo'
JOIN revisions rev ON rev.example_id = ex.id AND rev.id = (
    SELECT MAX(r.id) FROM revisions r WHERE r.example_id = ex.id AND r.event_id <= ev.id
)
LEFT JOIN decisions kept ON kept.example_id = de.example_id AND kept.id = (
    SELECT MAX(d.id)
    FROM decisions d
    WHERE d.example_id = de.example_id
      AND d.event_id <= ev.id
      AND NOT EXISTS (SELECT 1 FROM revocations v WHERE v.decision_id = d.id AND v.event_id <= ev.id)
)
JOIN classes was ON was.id = CASE WHEN kept.id > de.id THEN kept.class_id ELSE de.class_id END
LEFT JOIN classes cl ON cl.id = COALESCE(kept.class_id, rev.class_id)
