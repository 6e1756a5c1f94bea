-- A training set stores what differs from the dataset's set before it, back to its first_id. Weight 0 is a removal.
SELECT ts.id AS training_set_id, tr.revision_id, tr.class_id, tr.weight
FROM training_sets ts
JOIN training_sets part ON part.dataset_id = ts.dataset_id AND part.id BETWEEN COALESCE(ts.first_id, ts.id) AND ts.id
JOIN training_rows tr ON tr.training_set_id = part.id
WHERE tr.weight > 0 AND NOT EXISTS (
    SELECT 1
    FROM training_rows later
    WHERE later.revision_id = tr.revision_id AND later.training_set_id > part.id AND later.training_set_id <= ts.id
)
