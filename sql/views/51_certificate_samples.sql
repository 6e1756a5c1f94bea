/*
One row per run and label that was drawn for its certificate.

- run_id, position, stage: The run, the order of drawing, and the stage of the review.
- id, label: The example, and its label at that time.
- chance: The probability of drawing it, among the labels that were left at that draw.
- overturned: Whether reviewers overturned the label. Empty until the run has published, and if the review
  left it open.
*/
-- The labels that were drawn for each certificate, in order. `overturned` is NULL until the run has published,
-- and where the review left it open.
SELECT ds.name AS dataset, d.run_id, d.position, ex.key AS id, cl.name AS label, d.stage, d.chance, o.overturned
FROM draws d
JOIN examples ex ON ex.id = d.example_id
JOIN datasets ds ON ds.id = ex.dataset_id
JOIN classes cl ON cl.id = d.class_id
LEFT JOIN draw_outcomes o ON o.run_id = d.run_id AND o.position = d.position
