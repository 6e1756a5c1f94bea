-- For a run that made a certificate, or whose release has one: the latest that stands, round by round.
WITH standing AS (
    SELECT * FROM certifications WHERE run_id NOT IN (SELECT run_id FROM withdrawn_certificates)
)
SELECT covered.run_id, b.round_id, b.examples, b.value, b.low, b.high
FROM (
    SELECT run_id, run_id AS certified_in FROM standing WHERE release_run_id IS NULL OR release_run_id <> run_id
    UNION ALL
    SELECT release_run_id, MAX(run_id) FROM standing WHERE release_run_id IS NOT NULL GROUP BY release_run_id
) covered
JOIN bounds b ON b.run_id = covered.certified_in AND b.scope = 'round'
