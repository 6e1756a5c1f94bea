-- Which data, settings and model revisions made the teachers that this run ended with?
SELECT
    t.teacher,
    t.version_id,
    t.source,
    t.source_revision,
    t.trained_in_run,
    t.training_set_id,
    (SELECT COUNT(*) FROM training_members x WHERE x.training_set_id = t.training_set_id) AS training_examples,
    t.verdict,
    r.code_version,
    r.settings
FROM teacher_history t
JOIN run_summary r ON r.run_id = COALESCE(t.trained_in_run, t.run_id)
WHERE t.dataset = :dataset AND t.run_id = CAST(:run AS BIGINT) AND t.phase = 'after'
ORDER BY t.teacher
