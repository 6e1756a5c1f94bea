/*
One row per run. Its counts are fixed when the run publishes, and are those that the report and the terminal
show.

- run_id, chain_id, iteration: The run, its chain, and its number within the chain.
- kind: `curate`, `label` for a [labelling](labelling.md), or `certify` for a [certificate](certificates.md).
  Only `curate` has a release. A ledger from before schema 0008 may also have `reopen` or `verify`.
- state, note: `running`, `waiting`, `published`, `failed` or `cancelled`, and the cause of a failure or a
  cancellation.
- runner: `cli` or `airflow`.
- profile, settings, code_version: The profile, the full settings and the version of URC² that it ran with.
- started_at, ended_at, review_deadline: When it started and ended, and when it stops waiting for votes.
- examples: The number of examples that it looked at. For a labelling, those that it labelled; for a
  certificate, those that it covers.
- llm_lane, human_lane: The number of examples in each lane.
- votes: The votes, skips included, that were cast after the last published run's review ended and still stood
  when this run's review ended. So a late vote, or one from a run that did not publish, counts for the next
  run.
- unanswered: The requests for votes that it left open.
- relabelled, down_weighted, dropped: The labels that it changed, kept with a lower weight, and gave weight 0.
  Proposals that you accepted later are not counted; [`decision_log`](#decision_log) has them.
- held: The proposals that the gate held back.
- calibrator, temperature: The release's [calibration method](teachers.md#calibration), and the temperature
  fitted to the teachers' mean.
- dev_accuracy_before, dev_accuracy_after, dev_nll_before, dev_nll_after: The ensemble's accuracy and negative
  log-likelihood on dev, before and after the run, with that calibration.
- llm_tokens, llm_cost: The tokens and the money that its LLMs used.
- stop_reason: Why the chain ends with this run, if it does.
- release, event_id: The path of its release under the artifact root, and the event at which it published.
- approved_by, review_closed_by: Who approved it, and who closed its review early.
- undone: `whole` or `part` if it was undone, and otherwise empty.
- pruned: Whether [`urc2 prune --history`](maintenance.md#pruning) has removed its release and its repeated
  rows of `lane_decisions`.
*/
-- One row per run. The dev figures are the ensemble's, under the run's calibrator.
SELECT
    ds.name AS dataset,
    ru.id AS run_id,
    ru.chain_id,
    ru.iteration,
    ru.state,
    ru.runner,
    ru.profile,
    ru.created_at AS started_at,
    ru.ended_at,
    ru.review_deadline,
    COALESCE(
        lb.examples,
        (SELECT b.examples FROM bounds b WHERE b.run_id = ru.id AND b.scope = 'all' AND ru.kind = 'certify'),
        COALESCE(pr.routings, 0) + (SELECT COUNT(*) FROM routings r WHERE r.run_id = ru.id)
    ) AS examples,
    (SELECT COUNT(*) FROM routings r WHERE r.run_id = ru.id AND r.lane = 'llm') AS llm_lane,
    (
        SELECT COUNT(DISTINCT q.example_id) FROM requests q
        WHERE q.run_id = ru.id AND q.reason NOT IN ('llm_audit', 'check', 'recheck')
    ) AS human_lane,
    (SELECT COUNT(*) FROM run_votes v WHERE v.run_id = ru.id) AS votes,
    ru.unanswered,
    -- Edits that an operator accepted later are not among these, and no decision is in two of them.
    (
        SELECT COUNT(*) FROM decisions d
        WHERE d.run_id = ru.id AND d.decided_by <> 'operator' AND d.class_id <> d.previous_class_id
    ) AS relabelled,
    (
        SELECT COUNT(*) FROM decisions d
        WHERE d.run_id = ru.id AND d.class_id = COALESCE(d.previous_class_id, d.class_id) AND d.weight > 0 AND d.weight < 1
    ) AS down_weighted,
    (
        SELECT COUNT(*) FROM decisions d
        WHERE d.run_id = ru.id AND d.class_id = COALESCE(d.previous_class_id, d.class_id) AND d.weight = 0
    ) AS dropped,
    re.temperature,
    dev.accuracy_before AS dev_accuracy_before,
    dev.accuracy_after AS dev_accuracy_after,
    dev.nll_before AS dev_nll_before,
    dev.nll_after AS dev_nll_after,
    re.stop_reason,
    re.artifact AS release,
    ru.note,
    re.calibrator,
    (SELECT COUNT(*) FROM held_edits h WHERE h.run_id = ru.id) AS held,
    (SELECT SUM(c.prompt_tokens + c.completion_tokens) FROM llm_calls c WHERE c.run_id = ru.id) AS llm_tokens,
    (SELECT SUM(c.cost) FROM llm_calls c WHERE c.run_id = ru.id) AS llm_cost,
    (SELECT a.actor FROM approvals a WHERE a.run_id = ru.id AND a.state = 'granted') AS approved_by,
    (SELECT c.actor FROM review_closings c WHERE c.run_id = ru.id) AS review_closed_by,
    CASE
        WHEN EXISTS (SELECT 1 FROM undos u WHERE u.run_id = ru.id AND u.whole) THEN 'whole'
        WHEN EXISTS (SELECT 1 FROM undos u WHERE u.run_id = ru.id) THEN 'part'
    END AS undone,
    COALESCE(re.event_id, lb.event_id, ce.event_id) AS event_id,
    ru.settings,
    ru.code_version,
    ru.kind,
    pr.run_id IS NOT NULL AS pruned
FROM runs ru
JOIN datasets ds ON ds.id = ru.dataset_id
LEFT JOIN releases re ON re.run_id = ru.id
LEFT JOIN labellings lb ON lb.run_id = ru.id
LEFT JOIN certifications ce ON ce.run_id = ru.id
LEFT JOIN prunings pr ON pr.run_id = ru.id
LEFT JOIN (
    SELECT
        m.run_id,
        MAX(value) FILTER (WHERE metric = 'accuracy' AND phase = 'before') AS accuracy_before,
        MAX(value) FILTER (WHERE metric = 'accuracy' AND phase = 'after') AS accuracy_after,
        MAX(value) FILTER (WHERE metric = 'nll' AND phase = 'before') AS nll_before,
        MAX(value) FILTER (WHERE metric = 'nll' AND phase = 'after') AS nll_after
    FROM metrics m
    JOIN releases p ON p.run_id = m.run_id
    WHERE split = 'dev'
      AND calibrated = (COALESCE(p.calibrator, '') <> 'mean')
      AND subject = CASE p.calibrator
        WHEN 'pool' THEN 'ensemble_pooled' WHEN 'histogram' THEN 'ensemble_binned' ELSE 'ensemble'
      END
    GROUP BY m.run_id
) dev ON dev.run_id = ru.id
