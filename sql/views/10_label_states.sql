-- Every example as it stood after each event. Always filter on event_id: this is the one definition
-- of "current" that the table `labels`, as-of exports and a run's snapshot share.
SELECT
    ds.name AS dataset,
    ev.id AS event_id,
    ex.key AS id,
    rd.name AS round,
    rev.split,
    rev.held_out,
    con.text_a,
    con.text_b,
    CASE WHEN renamed.id IS NULL THEN given.shown ELSE given_then.shown END AS original_label,
    CASE WHEN renamed.id IS NULL THEN held.shown ELSE held_then.shown END AS label,
    CASE
        WHEN CASE WHEN renamed.id IS NULL THEN held.shown ELSE held_then.shown END IS NULL THEN 0.0
        ELSE COALESCE(de.weight, 1.0)
    END AS weight,
    COALESCE(de.lane, CASE WHEN gone.example_id IS NULL THEN rt.lane END, 'none') AS lane,
    COALESCE(
        -- Curation treats a label from seeds as it does a delivered one, and has the last word on its reason.
        CASE WHEN de.decided_by = 'labeller' AND rt.run_id > de.run_id THEN NULL ELSE de.reason END,
        CASE WHEN COALESCE(gone.id, unseen.event_id) IS NOT NULL THEN 'undone' END,
        rt.reason,
        'not_run'
    ) AS reason,
    COALESCE(de.decided_by, 'source') AS decided_by,
    de.decider,
    de.outcome,
    CASE WHEN de.id IS NULL THEN rt.run_id ELSE de.run_id END AS run_id,
    de.soft_label,
    con.extra,
    ex.id AS example_id,
    rev.id AS revision_id,
    rev.text_hash,
    rev.twin,
    rev.verified,
    de.run_id AS decided_in,
    de.event_id AS decided_at,
    rev.content_id,
    con.further_texts
FROM events ev
JOIN datasets ds ON ds.id = ev.dataset_id
-- The next change of the classes, which recorded them as they were until then.
LEFT JOIN events renamed ON renamed.id = (
    SELECT MIN(e.id) FROM events e WHERE e.dataset_id = ev.dataset_id AND e.id > ev.id AND e.kind = 'classes'
)
JOIN examples ex ON ex.dataset_id = ev.dataset_id
JOIN rounds rd ON rd.id = ex.round_id
JOIN revisions rev ON rev.example_id = ex.id AND rev.id = (
    SELECT MAX(r.id) FROM revisions r WHERE r.example_id = ex.id AND r.event_id <= ev.id
)
LEFT JOIN contents con ON con.id = rev.content_id
LEFT JOIN classes given ON given.id = rev.class_id
LEFT JOIN class_states given_then ON given_then.event_id = renamed.id AND given_then.class_id = rev.class_id
LEFT JOIN decisions de ON de.example_id = ex.id AND de.id = (
    SELECT MAX(d.id)
    FROM decisions d
    WHERE d.example_id = ex.id
      AND d.event_id <= ev.id
      AND NOT EXISTS (SELECT 1 FROM revocations v WHERE v.decision_id = d.id AND v.event_id <= ev.id)
)
LEFT JOIN classes held ON held.id = COALESCE(de.class_id, rev.class_id)
LEFT JOIN class_states held_then ON held_then.event_id = renamed.id AND held_then.class_id = held.id
-- Written so that it stops at the first of an example's routings, from the last, and reads no others.
LEFT JOIN routings rt ON rt.example_id = ex.id AND rt.run_id = (
    SELECT r.run_id
    FROM routings r
    WHERE r.example_id = ex.id
      AND (SELECT p.event_id FROM releases p WHERE p.run_id = r.run_id) <= ev.id
      AND (SELECT MIN(u.event_id) FROM undos u WHERE u.run_id = r.run_id AND u.whole AND u.event_id <= ev.id) IS NULL
    ORDER BY r.run_id DESC
    LIMIT 1
) AND (
    -- A new delivery of the example has not been judged.
    rt.revision_id = rev.id OR (SELECT r.delivery_id FROM revisions r WHERE r.id = rt.revision_id) = rev.delivery_id
)
-- A decision that was undone after that routing had made or seen it.
LEFT JOIN decisions gone ON gone.example_id = ex.id AND gone.id = (
    SELECT MAX(d.id)
    FROM decisions d
    JOIN revocations v ON v.decision_id = d.id
    JOIN releases p ON p.run_id = rt.run_id
    WHERE d.example_id = ex.id AND d.run_id <= rt.run_id AND v.event_id > p.event_id AND v.event_id <= ev.id
)
-- That routing passed over the example because an earlier run had seen it, and that run was undone since.
LEFT JOIN undos unseen ON unseen.whole AND rt.reason = 'earlier_round' AND unseen.event_id = (
    SELECT MAX(u.event_id)
    FROM undos u
    JOIN routings r ON r.run_id = u.run_id AND r.example_id = ex.id AND r.reason <> 'earlier_round'
    JOIN releases p ON p.run_id = rt.run_id
    WHERE u.whole AND u.run_id < rt.run_id AND u.event_id > p.event_id AND u.event_id <= ev.id
)
WHERE COALESCE(rev.change, '') <> 'withdrawn' AND NOT EXISTS (SELECT 1 FROM erasures er WHERE er.example_id = ex.id)
