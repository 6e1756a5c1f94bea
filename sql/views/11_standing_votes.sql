-- The votes that count: each voter's last on an example that is not revoked. A lead's ruling is not one.
SELECT v.id, v.example_id, v.voter_id, v.answer, v.class_id, v.source, v.request_id, v.created_at
FROM votes v
WHERE v.source <> 'ruling'
  AND NOT EXISTS (SELECT 1 FROM revocations r WHERE r.vote_id = v.id)
  AND NOT EXISTS (
    SELECT 1
    FROM votes later
    WHERE later.example_id = v.example_id
      AND later.voter_id = v.voter_id
      AND later.id > v.id
      AND later.source <> 'ruling'
      AND NOT EXISTS (SELECT 1 FROM revocations r WHERE r.vote_id = later.id)
  )
