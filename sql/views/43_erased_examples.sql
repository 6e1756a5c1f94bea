/*
One row per example that was [erased](editing-datasets.md#erasure).

- id, event_id, created_at, actor: The example, the erasure's event and time, and who erased it.
- finished: Whether the text is gone from every stored file.
*/
-- All that is kept of an erasure.
SELECT
    ds.name AS dataset, ex.key AS id, er.event_id, ev.created_at, ev.actor,
    NOT EXISTS (SELECT 1 FROM unfinished_erasures u WHERE u.event_id = er.event_id) AS finished
FROM erasures er
JOIN examples ex ON ex.id = er.example_id
JOIN datasets ds ON ds.id = ex.dataset_id
JOIN events ev ON ev.id = er.event_id
