-- The votes that count: neither corrected by their voter nor revoked. A lead's ruling is not one.
SELECT v.id, v.example_id, v.voter_id, v.answer, v.class_id, v.source, v.request_id, v.created_at
FROM votes v
WHERE v.source <> 'ruling'
  AND NOT EXISTS (SELECT 1 FROM votes later WHERE later.supersedes_id = v.id)
  AND NOT EXISTS (SELECT 1 FROM revocations r WHERE r.vote_id = v.id)
