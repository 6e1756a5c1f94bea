-- A dev or test set gets a new version whenever its examples, texts or labels differ from all earlier ones.
SELECT ds.name AS dataset, ms.split, ms.version, ms.origin, ms.examples, ms.created_at
FROM measured_sets ms
JOIN datasets ds ON ds.id = ms.dataset_id
