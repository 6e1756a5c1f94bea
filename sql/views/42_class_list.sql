/*
One row per class that the dataset has or had.

- class, state: Its name, and `active`, `merged` or `retired`.
- counts_as, label_index: The class that its labels and votes count as, and the index of that class in a
  release.
*/
-- Every class that a dataset has or had.
SELECT
    ds.name AS dataset,
    cl.name AS class,
    CASE WHEN cl.shown IS NULL THEN 'retired' WHEN cl.shown = cl.name THEN 'active' ELSE 'merged' END AS state,
    cl.shown AS counts_as,
    cl.slot AS label_index
FROM classes cl
JOIN datasets ds ON ds.id = cl.dataset_id
WHERE cl.members IS NULL
