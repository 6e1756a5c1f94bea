-- One row per cell of a teacher's confusion matrix that is not empty.
SELECT
    ds.name AS dataset,
    an.run_id,
    an.phase,
    an.split,
    an.subject,
    an.item AS label,
    cl.item AS predicted,
    an.examples,
    an.value AS share
FROM analyses an
JOIN analyses cl ON cl.run_id = an.run_id AND cl.analysis = 'class_number' AND cl.x = an.x
JOIN runs ru ON ru.id = an.run_id
JOIN datasets ds ON ds.id = ru.dataset_id
WHERE an.analysis = 'class_confusion'
