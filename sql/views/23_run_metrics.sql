-- One row per run, phase, teacher or ensemble, split and metric.
SELECT
    ds.name AS dataset, m.run_id, m.phase, m.subject, m.split, m.calibrated, m.metric, m.value, m.examples,
    mi.low, mi.high, ms.version AS set_version, ms.origin AS set_origin
FROM metrics m
LEFT JOIN metric_intervals mi USING (run_id, phase, subject, split, calibrated, metric)
LEFT JOIN run_sets rs ON rs.run_id = m.run_id AND rs.phase = m.phase AND rs.split = m.split
LEFT JOIN measured_sets ms ON ms.id = rs.set_id
JOIN runs ru ON ru.id = m.run_id
JOIN datasets ds ON ds.id = ru.dataset_id
