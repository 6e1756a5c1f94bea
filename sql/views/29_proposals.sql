/*
One row per run and edit that [the gate](method.md#the-gate) held back.

- run_id, id, text_a, text_b: The run, the example and its texts.
- example_id: The example's number at the desk.
- original_label, proposed_label, probability: The label before and after the edit, and the belief in the
  proposed label.
- reason: Why the label is doubtful.
- held_for: `no_evidence`, `audit_failed`, `class_collapse` or `not_audited`. The last means that the gate's
  audit passed, but was drawn from other proposals.
- state: `open`, `accepted`, `superseded` by a later run, or `undone`.
*/
-- The edits that the gate held back. One is open until it is accepted, or a later run judges its example.
SELECT
    ds.name AS dataset,
    he.run_id,
    ex.key AS id,
    con.text_a,
    con.text_b,
    given.name AS original_label,
    proposed.name AS proposed_label,
    he.probability,
    rt.reason,
    he.held_for,
    CASE
        WHEN EXISTS (
            SELECT 1 FROM undos u WHERE u.run_id = he.run_id AND u.whole
        ) OR EXISTS (
            SELECT 1 FROM decisions d JOIN revocations v ON v.decision_id = d.id
            WHERE d.example_id = he.example_id AND d.run_id = he.run_id
        ) THEN 'undone'
        WHEN EXISTS (
            SELECT 1 FROM decisions d WHERE d.example_id = he.example_id AND d.run_id = he.run_id
        ) THEN 'accepted'
        WHEN EXISTS (
            SELECT 1 FROM decisions d
            WHERE d.example_id = he.example_id AND d.run_id > he.run_id
              AND NOT EXISTS (SELECT 1 FROM revocations v WHERE v.decision_id = d.id)
        ) OR EXISTS (
            SELECT 1 FROM routings r JOIN releases p ON p.run_id = r.run_id
            WHERE r.example_id = he.example_id AND r.run_id > he.run_id AND r.doubt IS NOT NULL
              AND NOT EXISTS (SELECT 1 FROM undos u WHERE u.run_id = r.run_id AND u.whole)
        ) OR EXISTS (
            SELECT 1 FROM revisions r WHERE r.example_id = he.example_id AND r.id > rev.id AND r.change <> 'columns'
        ) OR COALESCE(given.shown <> given.name OR proposed.shown <> proposed.name OR given.slot = proposed.slot, TRUE)
        THEN 'superseded'
        ELSE 'open'
    END AS state,
    he.example_id
FROM held_edits he
JOIN examples ex ON ex.id = he.example_id
JOIN datasets ds ON ds.id = ex.dataset_id
JOIN routings rt ON rt.example_id = he.example_id AND rt.run_id = he.run_id
JOIN revisions rev ON rev.id = rt.revision_id
LEFT JOIN contents con ON con.id = rev.content_id
JOIN classes given ON given.id = COALESCE(rev.class_id, (
    -- The label that a labelling from seeds had given it.
    SELECT d.class_id FROM decisions d JOIN labellings lb ON lb.run_id = d.run_id
    WHERE d.example_id = he.example_id AND d.run_id < he.run_id
    ORDER BY EXISTS (SELECT 1 FROM revocations v WHERE v.decision_id = d.id), d.id DESC
    LIMIT 1
))
JOIN classes proposed ON proposed.id = he.class_id
