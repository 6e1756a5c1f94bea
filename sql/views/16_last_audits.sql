SELECT ev.dataset_id, MAX(a.event_id) AS event_id
FROM audits a
JOIN events ev ON ev.id = a.event_id
GROUP BY ev.dataset_id
