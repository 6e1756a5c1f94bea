/*
One row per example, with its label now. That is its latest decision that has not been undone, or else its
given label.

- id, round, split: The example, its round and its split.
- held_out: Whether a run moved it from `train` to a dev set that nobody has verified.
- text_a, text_b: Its first and second text. The second is empty if the task has one text.
- original_label: The given label.
- label, weight: The label now, and its weight in training. The weight is 0 if the example is dropped or
  unlabelled.
- lane, reason: [Who was asked about it, and why](method.md#route). The reason is `not_run` until a run has
  seen it, and `undone` after an undo.
- decided_by, decider: [Who decided the label](#who-decided).
- outcome: [What the decision was](method.md#votes), if there is one.
- run_id: The run that decided it, or else the last run that gave it a lane.

The view reads a table that every event keeps up to date, so it is [as quick as a table of your
own](speed.md#current-labels).
*/
-- One row per example: the latest published decision that is not revoked, else the label as delivered.
-- PostgreSQL drops the joins from a query that does not use them.
SELECT
    l.dataset, l.id, l.round, l.split, l.held_out, con.text_a, con.text_b, l.original_label, l.label, l.weight,
    l.lane, l.reason, l.decided_by, l.decider, l.outcome,
    CASE WHEN l.in_last_release THEN re.run_id ELSE l.run_id END AS run_id
FROM labels l
LEFT JOIN contents con ON con.id = l.content_id
LEFT JOIN last_releases re ON re.dataset = l.dataset
