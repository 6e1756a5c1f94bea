/*
One row per round, and per value of each of [your columns that says who
labelled](editing-datasets.md#quality-by-source).

- attribute, source: `round` or the name of your column, and its value.
- examples, wrong: The number of examples that were judged, and how many are estimated to have come with a
  wrong label.
- error_rate, low, high: `wrong` over `examples`, and its lower bound. `high` is 1, because only
  [`certificates`](#certificates) has an upper bound.
*/
-- Wrong labels as delivered, each round by the latest run that judged it. Rounds share the model's errors, so
-- the ends of their intervals add up.
WITH latest AS (
    SELECT e.round_id, MAX(e.run_id) AS run_id
    FROM estimates e
    WHERE NOT EXISTS (SELECT 1 FROM undos u WHERE u.run_id = e.run_id AND u.whole)
    GROUP BY e.round_id
), parts AS (
    SELECT e.round_id, 'round' AS attribute, rd.name AS source, e.examples, e.value, e.low, e.high
    FROM estimates e
    JOIN latest ON latest.round_id = e.round_id AND latest.run_id = e.run_id
    JOIN rounds rd ON rd.id = e.round_id
    WHERE e.measure = 'wrong_before'
    UNION ALL
    SELECT s.round_id, s.attribute, s.source, s.examples, s.value, s.low, s.high
    FROM source_estimates s
    JOIN latest ON latest.round_id = s.round_id AND latest.run_id = s.run_id
)
SELECT
    ds.name AS dataset,
    parts.attribute,
    parts.source,
    SUM(parts.examples) AS examples,
    SUM(parts.value) AS wrong,
    SUM(parts.value) / SUM(parts.examples) AS error_rate,
    SUM(parts.low) / SUM(parts.examples) AS low,
    SUM(parts.high) / SUM(parts.examples) AS high
FROM parts
JOIN rounds rd ON rd.id = parts.round_id
JOIN datasets ds ON ds.id = rd.dataset_id
GROUP BY ds.name, parts.attribute, parts.source
