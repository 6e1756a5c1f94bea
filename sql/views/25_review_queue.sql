/*
One row per example that waits for a vote. Order by `priority`, highest first.

- run_id, wave, asked_at, reason: The run and wave that asked, when, and why.
- id, text_a, text_b: The example, and its first two texts.
- further_texts: Any texts after the second, as a JSON list.
- priority: How much a vote on it is worth.
- belief: The probability of each class so far.
- votes_wanted: The number of votes that it should have in all.
- sampling_chance: The probability with which it was picked. It is below 1 in a random sample: the gate's
  audit, a spot check or a certificate.
- event_id: The [edit](editing-datasets.md) that asked for the vote, if no run did.
*/
-- The examples that wait for a vote. Order by priority, highest first.
SELECT
    ds.name AS dataset,
    rq.run_id,
    ex.key AS id,
    con.text_a,
    con.text_b,
    rq.reason,
    qu.priority,
    qu.belief,
    rq.votes_wanted,
    rq.sampling_chance,
    rq.created_at AS asked_at,
    rq.wave,
    rq.event_id,
    con.further_texts
FROM queue qu
JOIN datasets ds ON ds.id = qu.dataset_id
JOIN examples ex ON ex.id = qu.example_id
JOIN requests rq ON rq.id = qu.request_id
JOIN revisions rev ON rev.id = rq.revision_id
LEFT JOIN contents con ON con.id = rev.content_id
WHERE qu.state = 'open'
