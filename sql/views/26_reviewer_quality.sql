/*
One row per voter, computed from the votes that count.

- voter, last_vote_at: The voter, and the time of their last vote.
- votes: The number of their votes.
- class_votes, keep_hard, drops, skips: The number of each kind.
- replayed: The number that came from a file of recorded votes.
- agreement_with_given, agreement_with_others: How often their votes for a class agree with the given label,
  and with other voters.
- reliability, reliability_low, reliability_high: [How often they name the true class](reviewing.md#leading),
  with a 95% interval, as the latest wave or run estimated it.
*/
-- One row per voter. Agreement is over class votes, and NULL where there is nothing to compare with.
-- Reliability, with its 95 per cent interval, is from the latest wave or run that measured the voter.
SELECT
    ds.name AS dataset,
    vo.name AS voter,
    COUNT(*) AS votes,
    COUNT(*) FILTER (WHERE v.answer = 'class') AS class_votes,
    COUNT(*) FILTER (WHERE v.answer = 'keep-hard') AS keep_hard,
    COUNT(*) FILTER (WHERE v.answer = 'drop') AS drops,
    COUNT(*) FILTER (WHERE v.answer = 'skip') AS skips,
    COUNT(*) FILTER (WHERE v.source = 'replay') AS replayed,
    CAST(AVG(CASE WHEN said.slot = given.slot THEN 1.0 WHEN said.slot <> given.slot THEN 0.0 END)
        AS DOUBLE PRECISION) AS agreement_with_given,
    CAST(AVG((
        SELECT AVG(CASE WHEN theirs.slot = said.slot THEN 1.0 WHEN theirs.slot <> said.slot THEN 0.0 END)
        FROM standing_votes o
        JOIN classes theirs ON theirs.id = o.class_id
        WHERE o.example_id = v.example_id AND o.voter_id <> v.voter_id
    )) AS DOUBLE PRECISION) AS agreement_with_others,
    MAX(v.created_at) AS last_vote_at,
    measured.reliability,
    measured.reliability_low,
    measured.reliability_high
FROM standing_votes v
JOIN votes raw ON raw.id = v.id
JOIN revisions rev ON rev.id = raw.revision_id
LEFT JOIN classes said ON said.id = v.class_id
LEFT JOIN classes given ON given.id = rev.class_id
JOIN voters vo ON vo.id = v.voter_id
JOIN datasets ds ON ds.id = vo.dataset_id
LEFT JOIN (
    SELECT
        voter_id,
        ROW_NUMBER() OVER (PARTITION BY voter_id ORDER BY MAX(id) DESC) AS recency,
        MAX(value) FILTER (WHERE measure = 'reliability') AS reliability,
        MAX(value) FILTER (WHERE measure = 'reliability_low') AS reliability_low,
        MAX(value) FILTER (WHERE measure = 'reliability_high') AS reliability_high
    FROM reliabilities
    WHERE measure IN ('reliability', 'reliability_low', 'reliability_high')
      AND run_id NOT IN (SELECT run_id FROM undos WHERE whole OR lane = 'human')
    GROUP BY voter_id, run_id, wave
) measured ON measured.voter_id = vo.id AND measured.recency = 1
WHERE v.source <> 'undo'
GROUP BY ds.name, vo.id, vo.name, measured.reliability, measured.reliability_low, measured.reliability_high
