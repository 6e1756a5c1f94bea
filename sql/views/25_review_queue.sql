-- The examples that wait for a vote. Order by priority, highest first.
SELECT
    ds.name AS dataset,
    rq.run_id,
    ex.key AS id,
    con.text_a,
    con.text_b,
    rq.reason,
    qu.priority,
    qu.belief,
    rq.votes_wanted,
    rq.sampling_chance,
    rq.created_at AS asked_at,
    rq.wave,
    rq.event_id,
    con.further_texts
FROM queue qu
JOIN datasets ds ON ds.id = qu.dataset_id
JOIN examples ex ON ex.id = qu.example_id
JOIN requests rq ON rq.id = qu.request_id
JOIN revisions rev ON rev.id = rq.revision_id
LEFT JOIN contents con ON con.id = rev.content_id
WHERE qu.state = 'open'
