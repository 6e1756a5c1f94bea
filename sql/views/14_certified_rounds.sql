-- For a run that made a certificate, or whose release has one: the latest that stands, round by round.
SELECT covered.run_id, b.round_id, b.examples, b.value, b.low, b.high
FROM (
    SELECT run_id, run_id AS certified_in FROM certifications WHERE release_run_id IS NULL OR release_run_id <> run_id
    UNION ALL
    SELECT c.release_run_id, MAX(c.run_id)
    FROM certifications c
    WHERE c.release_run_id IS NOT NULL AND NOT EXISTS (SELECT 1 FROM undos u WHERE u.run_id = c.run_id)
    GROUP BY c.release_run_id
) covered
JOIN bounds b ON b.run_id = covered.certified_in AND b.scope = 'round'
