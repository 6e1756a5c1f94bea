-- The labels that were drawn for each certificate, in order. `overturned` is NULL until the run has published,
-- and where the review left it open.
SELECT ds.name AS dataset, d.run_id, d.position, ex.key AS id, cl.name AS label, d.stage, d.chance, o.overturned
FROM draws d
JOIN examples ex ON ex.id = d.example_id
JOIN datasets ds ON ds.id = ex.dataset_id
JOIN classes cl ON cl.id = d.class_id
LEFT JOIN draw_outcomes o ON o.run_id = d.run_id AND o.position = d.position
