-- The numbers behind the figures of a run's report.
SELECT
    ds.name AS dataset,
    an.run_id,
    an.id AS position,
    an.analysis,
    an.phase,
    an.split,
    an.subject,
    an.item,
    ex.key AS id,
    an.x,
    an.value,
    an.low,
    an.high,
    an.examples
FROM analyses an
JOIN runs ru ON ru.id = an.run_id
JOIN datasets ds ON ds.id = ru.dataset_id
LEFT JOIN examples ex ON ex.id = an.example_id
