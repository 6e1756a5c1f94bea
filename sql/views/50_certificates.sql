-- The share of labels that reviewers would overturn: of all that a run certified, and of each class and source.
SELECT
    ds.name AS dataset,
    c.run_id,
    c.release_run_id,
    c.event_id,
    only_round.name AS round,
    b.scope,
    CASE WHEN b.scope = 'source' THEN b.attribute WHEN b.scope <> 'all' THEN b.scope END AS attribute,
    COALESCE(cl.name, rd.name, b.source) AS source,
    b.examples,
    b.sampled,
    b.answered,
    b.overturned,
    b.value / NULLIF(b.examples, 0) AS error_rate,
    b.low / NULLIF(b.examples, 0) AS low,
    b.high / NULLIF(b.examples, 0) AS high,
    c.confidence,
    c.votes,
    c.reused,
    c.target,
    c.met,
    c.held,
    c.run_id IN (SELECT run_id FROM withdrawn_certificates) AS undone
FROM certifications c
JOIN runs ru ON ru.id = c.run_id
JOIN datasets ds ON ds.id = ru.dataset_id
JOIN bounds b ON b.run_id = c.run_id
LEFT JOIN rounds only_round ON only_round.id = c.round_id
LEFT JOIN rounds rd ON rd.id = b.round_id
LEFT JOIN classes cl ON cl.id = b.class_id
