-- One row per run, phase, teacher or ensemble, split and metric.
SELECT ds.name AS dataset, m.run_id, m.phase, m.subject, m.split, m.calibrated, m.metric, m.value, m.examples
FROM metrics m
JOIN runs ru ON ru.id = m.run_id
JOIN datasets ds ON ds.id = ru.dataset_id
