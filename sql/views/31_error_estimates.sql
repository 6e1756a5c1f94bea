/*
One row per run, round and estimate of its wrong labels.

- run_id, round, examples: The run, the round and its size. The round is empty for `saved_by_100_votes`.
- measure: `wrong_before` the run, `wrong_after` it, or `saved_by_100_votes`, which is how many 100 more votes
  would remove.
- value, low, high: A number of labels, and its interval. `saved_by_100_votes` has no interval.
- certified: Whether the figures come from [a certificate](certificates.md). If not, `value` is [the models'
  estimate](method.md#the-estimate), which is often too low, and `high` is the number of all labels.
*/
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
