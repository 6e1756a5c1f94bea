-- The votes that each run took: those since the review before it that stood when its own ended. Nothing that
-- happens after a run has published changes them. A run that fails or is cancelled leaves its votes to the next.
SELECT ru.id AS run_id, v.id AS vote_id
FROM runs ru
JOIN voters vo ON vo.dataset_id = ru.dataset_id
JOIN votes v ON v.voter_id = vo.id
LEFT JOIN releases re ON re.run_id = ru.id
LEFT JOIN labellings lb ON lb.run_id = ru.id
LEFT JOIN certifications ce ON ce.run_id = ru.id
LEFT JOIN requests rq ON rq.id = v.request_id
LEFT JOIN events verifying ON verifying.id = rq.event_id AND verifying.kind = 'verify'
WHERE v.source NOT IN ('undo', 'ruling')
  AND CASE WHEN verifying.id IS NOT NULL THEN rq.run_id = ru.id ELSE
    ru.kind IN ('curate', 'label', 'certify')
    AND ru.state NOT IN ('failed', 'cancelled')
    AND v.id <= COALESCE(ru.vote_cutoff, v.id)
    AND v.id > (
        SELECT COALESCE(MAX(earlier.vote_cutoff), 0)
        FROM runs earlier
        WHERE earlier.dataset_id = ru.dataset_id AND earlier.state = 'published' AND earlier.id < ru.id
    )
  END
  AND NOT EXISTS (
    SELECT 1 FROM revocations r
    WHERE r.vote_id = v.id AND r.event_id <= COALESCE(re.event_id, lb.event_id, ce.event_id, r.event_id)
  )
  AND NOT EXISTS (
    SELECT 1
    FROM votes later
    WHERE later.example_id = v.example_id
      AND later.voter_id = v.voter_id
      AND later.source <> 'ruling'
      AND later.id > v.id
      AND later.id <= COALESCE(ru.vote_cutoff, later.id)
      AND NOT EXISTS (
        SELECT 1 FROM revocations r
        WHERE r.vote_id = later.id AND r.event_id <= COALESCE(re.event_id, lb.event_id, ce.event_id, r.event_id)
      )
  )
