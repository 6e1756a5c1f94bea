/*
One row per vote on a [check](reviewing.md#trusted-examples), which is a dev example mixed into the review
queue.

- run_id, id, voter: The run that asked, the example and the voter.
- answer, trusted_label, correct: The class that the voter named, the trusted label, and whether they agree.
- recheck: Whether it was asked because someone else had got it wrong. These are harder, so leave them out of
  an accuracy.
*/
-- Reviewers' answers on the trusted examples that were mixed into their queue. A `recheck` is of one that
-- someone else had got wrong, so it is harder than the rest.
SELECT
    l.dataset,
    rq.run_id,
    l.id,
    vo.name AS voter,
    cl.shown AS answer,
    l.label AS trusted_label,
    cl.shown = l.label AS correct,
    rq.reason = 'recheck' AS recheck
FROM requests rq
JOIN votes v ON v.example_id = rq.example_id
JOIN standing_votes s ON s.id = v.id
JOIN labels l ON l.example_id = rq.example_id
JOIN voters vo ON vo.id = v.voter_id
JOIN classes cl ON cl.id = v.class_id
WHERE rq.reason IN ('check', 'recheck')
  AND l.split <> 'train' AND NOT l.held_out AND l.label IS NOT NULL
  AND rq.id = COALESCE(
    v.request_id,
    (SELECT MIN(q.id) FROM requests q WHERE q.example_id = rq.example_id AND q.reason = 'check')
  )
