/*
One row per cell of a confusion matrix that is not empty. Here and in `run_analyses`, classes have the names
that they had during the run.

- run_id, phase, split: The run, `before` or `after`, and `dev` or `test`.
- subject: A teacher's name, or `ensemble` for the teachers as calibrated in the release.
- label, predicted: The examples' label, and the class that the subject finds likeliest.
- examples, share: The number of such examples, and their share of all with that label.
*/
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
