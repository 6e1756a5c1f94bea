-- One row per run, phase, teacher or ensemble, split and metric.
SELECT
    ds.name AS dataset, m.run_id, m.phase, m.subject, m.split, m.calibrated, m.metric, m.value, m.examples,
    mi.low, mi.high
FROM metrics m
LEFT JOIN metric_intervals mi USING (run_id, phase, subject, split, calibrated, metric)
JOIN runs ru ON ru.id = m.run_id
JOIN datasets ds ON ds.id = ru.dataset_id
