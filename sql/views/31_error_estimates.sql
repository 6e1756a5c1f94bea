-- Wrong labels in each round before and after a run, and how many 100 more votes would save in all of them.
SELECT
    ds.name AS dataset, e.run_id, rd.name AS round, e.measure, e.examples, e.value, e.low, e.high, e.certified
FROM (
    SELECT m.run_id, m.round_id, m.measure, m.examples, m.value, m.low, m.high, FALSE AS certified
    FROM estimates m
    WHERE m.measure <> 'wrong_after'
       OR NOT EXISTS (SELECT 1 FROM certified_rounds c WHERE c.run_id = m.run_id AND c.round_id = m.round_id)
    UNION ALL
    SELECT run_id, round_id, 'wrong_after', examples, value, low, high, TRUE FROM certified_rounds
) e
JOIN runs ru ON ru.id = e.run_id
JOIN datasets ds ON ds.id = ru.dataset_id
LEFT JOIN rounds rd ON rd.id = e.round_id
