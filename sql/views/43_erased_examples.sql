-- All that is kept of an erasure.
SELECT ds.name AS dataset, ex.key AS id, er.event_id, ev.created_at, ev.actor
FROM erasures er
JOIN examples ex ON ex.id = er.example_id
JOIN datasets ds ON ds.id = ex.dataset_id
JOIN events ev ON ev.id = er.event_id
