/*
One row per run and version of a teacher that the run began with, ended with, or trained and did not promote.

- run_id, teacher, phase: The run, the teacher's name, and `before`, `after` or `refused`.
- version_id, parent_id: The version, and the untrained version from which it was trained.
- kind: `model`, `embedding`, `ngrams` or `posteriors`.
- source, source_revision: The model or file, and its hub commit or hash.
- trained_in_run: The first run that had this version.
- training_set_id: Its training set in [`training_examples`](#training_examples).
- promoted, verdict, revoked: Whether it was [promoted](teachers.md#promotion), why or why not, and whether
  that was undone.
- spec, training_result: As JSON, its settings and seed; and its training steps and negative log-likelihood on
  dev.
*/
-- The teacher versions that each run began with, ended with, or trained and refused.
SELECT
    ds.name AS dataset,
    used.run_id,
    used.phase,
    used.teacher,
    tv.id AS version_id,
    tv.parent_id,
    tv.kind,
    tv.source,
    tv.source_revision,
    tv.training_set_id,
    made.run_id AS trained_in_run,
    pr.promoted,
    pr.reason AS verdict,
    EXISTS (SELECT 1 FROM revocations r WHERE r.promotion_id = pr.id) AS revoked,
    tv.spec,
    tv.training_result
FROM (
    SELECT run_id, phase, name AS teacher, teacher_version_id FROM run_teachers
    UNION ALL
    SELECT e.run_id, 'refused', COALESCE((
        SELECT MIN(t.name)
        FROM run_teachers t
        JOIN teacher_versions kept ON kept.id = t.teacher_version_id
        WHERE t.run_id = e.run_id AND COALESCE(kept.parent_id, kept.id) = v.parent_id
    ), v.source), v.id
    FROM promotions p
    JOIN events e ON e.id = p.event_id
    JOIN teacher_versions v ON v.id = p.teacher_version_id
    WHERE NOT p.promoted
) used
JOIN teacher_versions tv ON tv.id = used.teacher_version_id
JOIN datasets ds ON ds.id = tv.dataset_id
LEFT JOIN promotions pr ON pr.id = (
    SELECT MAX(p.id)
    FROM promotions p
    JOIN events e ON e.id = p.event_id
    WHERE p.teacher_version_id = tv.id AND e.run_id <= used.run_id
)
LEFT JOIN (
    SELECT teacher_version_id, MIN(run_id) AS run_id
    FROM (
        SELECT teacher_version_id, run_id FROM run_teachers
        UNION ALL
        SELECT p.teacher_version_id, e.run_id FROM promotions p JOIN events e ON e.id = p.event_id
    ) seen
    GROUP BY teacher_version_id
) made ON made.teacher_version_id = tv.id AND tv.training_set_id IS NOT NULL
