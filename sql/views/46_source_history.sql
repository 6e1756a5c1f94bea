-- What each run estimated for each value of the user's columns, round by round.
SELECT ds.name AS dataset, s.run_id, rd.name AS round, s.attribute, s.source, s.examples, s.value AS wrong, s.low, s.high
FROM source_estimates s
JOIN rounds rd ON rd.id = s.round_id
JOIN datasets ds ON ds.id = rd.dataset_id
