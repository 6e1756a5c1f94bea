-- How has the calibration of the released ensemble gone from run to run?
SELECT
    r.run_id,
    r.ended_at,
    r.calibrator,
    r.undone,
    m.split,
    MAX(m.value) FILTER (WHERE m.metric = 'accuracy') AS accuracy,
    MAX(m.value) FILTER (WHERE m.metric = 'maxp_ece') AS maxp_ece,
    MAX(m.value) FILTER (WHERE m.metric = 'nll') AS nll,
    MAX(m.low) FILTER (WHERE m.metric = 'nll') AS nll_low,
    MAX(m.high) FILTER (WHERE m.metric = 'nll') AS nll_high
FROM run_summary r
JOIN run_metrics m ON m.run_id = r.run_id
WHERE r.dataset = :dataset AND m.phase = 'after' AND m.split <> 'train'
  AND m.calibrated = (COALESCE(r.calibrator, '') <> 'mean')
  AND m.subject = CASE r.calibrator
    WHEN 'pool' THEN 'ensemble_pooled' WHEN 'histogram' THEN 'ensemble_binned' ELSE 'ensemble'
  END
GROUP BY r.run_id, r.ended_at, r.calibrator, r.undone, m.split
ORDER BY r.run_id, m.split
