/*
One row per run, phase, teacher or ensemble, split and metric.

- run_id, phase: The run. The phase `before` measures the earlier teachers on the earlier labels, and `after`
  the promoted teachers on the corrected labels.
- subject: A teacher's name, or `ensemble`, `ensemble_binned` or `ensemble_pooled` for [the ways to calibrate
  them](teachers.md#calibration).
- split, examples: The split that was measured, and its size.
- calibrated: Whether calibration was applied: histogram bins for `ensemble_binned`, the pool for
  `ensemble_pooled`, and otherwise a temperature.
- metric: `accuracy`, `ent_ece`, `maxp_ece`, `nll`, `brier`, `temperature`, `high_e_share`, `mean_total`,
  `mean_aleatoric`, `mean_epistemic` or `mean_epistemic_share`.
- value, low, high: The figure. The first five metrics have a [95% interval](history.md#methods) on dev and
  test.
- set_version, set_origin: The [version of dev or test](#set_versions) that was measured. Empty for `train`,
  and for runs from before schema 0007.
*/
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
