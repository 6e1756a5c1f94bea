-- A certificate falls with any vote on its sample that an undo or a reopening takes back.
SELECT run_id, MIN(event_id) AS event_id
FROM (
    SELECT c.run_id, u.event_id FROM certifications c JOIN undos u ON u.run_id = c.run_id
    UNION ALL
    SELECT c.run_id, r.event_id
    FROM certifications c
    JOIN runs ru ON ru.id = c.run_id
    JOIN draws d ON d.run_id = c.run_id
    JOIN votes v ON v.example_id = d.example_id AND v.id <= ru.vote_cutoff
    JOIN revocations r ON r.vote_id = v.id AND r.event_id > c.event_id
    JOIN events e ON e.id = r.event_id AND e.kind IN ('undo', 'reopen')
) causes
GROUP BY run_id
