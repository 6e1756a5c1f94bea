-- Wrong labels in each round before and after a run, and how many 100 more votes would save in all of them.
SELECT ds.name AS dataset, e.run_id, rd.name AS round, e.measure, e.examples, e.value, e.low, e.high
FROM estimates e
JOIN runs ru ON ru.id = e.run_id
JOIN datasets ds ON ds.id = ru.dataset_id
LEFT JOIN rounds rd ON rd.id = e.round_id
