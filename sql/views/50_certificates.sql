/*
One row per [certificate](certificates.md), and one more for each class, round and source that has enough
labels in its sample.

- run_id, event_id: The run that made the certificate, and its event.
- release_run_id: The run whose release it applies to, if any.
- round: The round to which it was limited, if any.
- scope: What the row covers: `all`, `class`, `round` or `source`.
- attribute, source: For a part, `class`, `round` or the name of your column; and the value that it has in
  this part.
- examples, sampled, answered, overturned: The number of labels that are covered, were drawn, got a verdict,
  and were overturned.
- error_rate, low, high, confidence: The share of the labels that reviewers would overturn, its interval, and
  the interval's confidence level.
- votes, reused: The votes that the whole sample took, and the number of its verdicts that use votes from
  before it was drawn.
- target, met, held: The target error rate, whether the whole certificate meets it, and whether a miss keeps
  the release from becoming `latest`.
- undone: Whether an undo or a reopening has withdrawn the certificate.
*/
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
