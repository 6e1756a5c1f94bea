/*
One row per change to a dataset. [`urc2 export --as-of`](history.md#as-of) can export the state after any of
them.

- event_id, created_at, actor: The event's number, its time, and who caused it.
- event: `ingest`, `hold_out`, `publish`, `label`, `certify`, `audit`, `relabel`, `accept` or `undo`. [Editing
  a dataset](editing-datasets.md) gives `replace`, `withdraw`, `classes`, `reopen`, `verify`, `verified` or
  `erase`.
- run_id: The run that caused the event, or that was undone.
- examples_added: The number of examples that an ingest added.
- undone_lane, undone_voter: The lane or the reviewer whose part an undo took back. Both are empty if it took
  back a whole run.
- decisions_undone, votes_undone: How many decisions and votes an undo took back.
- note: The reason that was given for an undo or an edit.
- summary: What an edit did, in sentences.
- undone_event: If an undo took back a correction, or an edit's requests for votes, the number of that event.
*/
-- Everything that changed a dataset's labels or splits. Order by event_id.
SELECT
    ds.name AS dataset,
    ev.id AS event_id,
    ev.kind AS event,
    ev.created_at,
    ev.actor,
    ev.run_id,
    (SELECT SUM(dl.added) FROM deliveries dl WHERE dl.event_id = ev.id) AS examples_added,
    un.lane AS undone_lane,
    vo.name AS undone_voter,
    (SELECT COUNT(r.decision_id) FROM revocations r WHERE r.event_id = ev.id) AS decisions_undone,
    (SELECT COUNT(r.vote_id) FROM revocations r WHERE r.event_id = ev.id) AS votes_undone,
    COALESCE(ch.note, un.note) AS note,
    ch.summary,
    ev.undoes AS undone_event
FROM events ev
JOIN datasets ds ON ds.id = ev.dataset_id
LEFT JOIN undos un ON un.event_id = ev.id
LEFT JOIN changes ch ON ch.event_id = ev.id
LEFT JOIN voters vo ON vo.id = un.voter_id
