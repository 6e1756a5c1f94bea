/*
One row per run, measure of reliability, and voter.

- run_id, voter: The run and the voter. The voter is empty if the measure is not about one voter.
- measure, value: A measure and its value: [the belief's weights](method.md#the-belief), a weight under the
  name of each [source](settings.md#sources), `voter_accuracy`, and each voter's `attention` and
  `reliability`.
*/
-- How far each run found the teachers, the given labels, the LLM and each voter to be reliable.
SELECT ds.name AS dataset, r.run_id, r.measure, vo.name AS voter, r.value
FROM reliabilities r
JOIN runs ru ON ru.id = r.run_id
JOIN datasets ds ON ds.id = ru.dataset_id
LEFT JOIN voters vo ON vo.id = r.voter_id
WHERE r.wave IS NULL
