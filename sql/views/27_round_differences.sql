/*
One row per round and measure on which it is [compared with the earlier rounds](inbox.md#how-a-round-differs).

- run_id, round, examples: The run that first measured the round, the round and its size.
- measure, class: What is compared: the share of a class, or the mean aleatoric or epistemic uncertainty.
- value, earlier, p_value: The figure for this round, that for the earlier rounds, and the p-value of their
  difference.
*/
-- Each round's training examples beside those of the rounds before it, as of the run that first measured them.
SELECT
    ds.name AS dataset,
    m.run_id,
    rd.name AS round,
    m.measure,
    cl.name AS class,
    m.examples,
    m.value,
    m.earlier,
    m.p_value
FROM round_measures m
JOIN releases re ON re.run_id = m.run_id
JOIN rounds rd ON rd.id = m.round_id
JOIN datasets ds ON ds.id = rd.dataset_id
LEFT JOIN classes cl ON cl.id = m.class_id
