/*
One row per training set and example. Filter on `training_set_id`.

- training_set_id, id, round: The training set, the example and its round.
- label, weight: The label and weight on which the teachers were trained.
*/
-- The rows that a teacher version was trained on. Filter on training_set_id.
SELECT ds.name AS dataset, tr.training_set_id, ex.key AS id, rd.name AS round, cl.name AS label, tr.weight
FROM training_members tr
JOIN revisions rev ON rev.id = tr.revision_id
JOIN examples ex ON ex.id = rev.example_id
JOIN rounds rd ON rd.id = ex.round_id
JOIN datasets ds ON ds.id = ex.dataset_id
JOIN classes cl ON cl.id = tr.class_id
