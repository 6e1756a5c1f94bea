/*
One row per vote, correction of a vote, or ruling. Order by `vote_id`.

- vote_id, id, voter, created_at: The vote's number, the example, who voted, and when.
- answer, comment: A class, `keep-hard`, `drop` or `skip`, and what the voter wrote.
- source: How the vote arrived. `ruling` is a lead's decision. `undo` is the skip with which a reviewer takes
  a vote back at the desk.
- run_id: The run whose request it answers, if any.
- supersedes_id: The earlier vote that it corrects.
- counts: Whether it counts as evidence now. A ruling never does.
- undone_at_event: The `urc2 undo` that took it back, if any.
- part_of_run: The run whose undo would take it back. That is the first run that decided with it or, until one
  has, the run that asked for it.
*/
-- Every vote, correction, undo and ruling, with who cast it and when. Order by vote_id.
SELECT
    ds.name AS dataset,
    v.id AS vote_id,
    ex.key AS id,
    vo.name AS voter,
    COALESCE(cl.name, v.answer) AS answer,
    v.source,
    rq.run_id,
    co.comment,
    v.supersedes_id,
    v.created_at,
    EXISTS (SELECT 1 FROM standing_votes s WHERE s.id = v.id) AS counts,
    (SELECT r.event_id FROM revocations r WHERE r.vote_id = v.id) AS undone_at_event,
    COALESCE((
        SELECT COALESCE(MIN(d.run_id) FILTER (WHERE r.id IS NULL), MAX(d.run_id))
        FROM decisions d
        JOIN runs heard ON heard.id = d.run_id
        LEFT JOIN revocations r ON r.decision_id = d.id
        WHERE d.example_id = v.example_id AND heard.vote_cutoff >= v.id
          AND (d.decided_by IN ('human', 'replay') OR d.outcome IN ('outweighed', 'unsettled', 'kept_hard'))
          AND NOT EXISTS (SELECT 1 FROM revocations gone WHERE gone.vote_id = v.id AND gone.event_id < d.event_id)
    ), rq.run_id) AS part_of_run
FROM votes v
JOIN voters vo ON vo.id = v.voter_id
JOIN datasets ds ON ds.id = vo.dataset_id
JOIN examples ex ON ex.id = v.example_id AND ex.dataset_id = ds.id
LEFT JOIN classes cl ON cl.id = v.class_id
LEFT JOIN requests rq ON rq.id = v.request_id
LEFT JOIN vote_comments co ON co.vote_id = v.id
