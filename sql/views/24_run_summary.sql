-- One row per run. The dev figures are the ensemble's, after temperature scaling.
SELECT
    ds.name AS dataset,
    ru.id AS run_id,
    ru.chain_id,
    ru.iteration,
    ru.state,
    ru.runner,
    ru.profile,
    ru.created_at AS started_at,
    ru.ended_at,
    ru.review_deadline,
    (SELECT COUNT(*) FROM routings r WHERE r.run_id = ru.id) AS examples,
    (SELECT COUNT(*) FROM routings r WHERE r.run_id = ru.id AND r.lane = 'llm') AS llm_lane,
    (SELECT COUNT(*) FROM routings r WHERE r.run_id = ru.id AND r.lane = 'human') AS human_lane,
    (SELECT COUNT(*) FROM votes v JOIN requests q ON q.id = v.request_id WHERE q.run_id = ru.id) AS votes,
    ru.unanswered,
    (SELECT COUNT(*) FROM decisions d WHERE d.run_id = ru.id AND d.class_id <> d.previous_class_id) AS relabelled,
    (SELECT COUNT(*) FROM decisions d WHERE d.run_id = ru.id AND d.weight > 0 AND d.weight < 1) AS down_weighted,
    (SELECT COUNT(*) FROM decisions d WHERE d.run_id = ru.id AND d.weight = 0) AS dropped,
    re.temperature,
    dev.accuracy_before AS dev_accuracy_before,
    dev.accuracy_after AS dev_accuracy_after,
    dev.nll_before AS dev_nll_before,
    dev.nll_after AS dev_nll_after,
    re.stop_reason,
    re.artifact AS release,
    ru.note
FROM runs ru
JOIN datasets ds ON ds.id = ru.dataset_id
LEFT JOIN releases re ON re.run_id = ru.id
LEFT JOIN (
    SELECT
        run_id,
        MAX(value) FILTER (WHERE metric = 'accuracy' AND phase = 'before') AS accuracy_before,
        MAX(value) FILTER (WHERE metric = 'accuracy' AND phase = 'after') AS accuracy_after,
        MAX(value) FILTER (WHERE metric = 'nll' AND phase = 'before') AS nll_before,
        MAX(value) FILTER (WHERE metric = 'nll' AND phase = 'after') AS nll_after
    FROM metrics
    WHERE subject = 'ensemble' AND split = 'dev' AND calibrated
    GROUP BY run_id
) dev ON dev.run_id = ru.id
