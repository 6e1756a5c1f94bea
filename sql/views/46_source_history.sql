/*
One row per run, round and source. These are the parts that [`quality_by_source`](#quality_by_source) adds up.

- run_id, round: The run that made the estimate, and the round.
- attribute, source: The name of your column, and its value.
- examples, wrong, low, high: The number of examples, the estimated number of wrong labels, and its interval.
*/
-- What each run estimated for each value of the user's columns, round by round.
SELECT ds.name AS dataset, s.run_id, rd.name AS round, s.attribute, s.source, s.examples, s.value AS wrong, s.low, s.high
FROM source_estimates s
JOIN rounds rd ON rd.id = s.round_id
JOIN datasets ds ON ds.id = rd.dataset_id
