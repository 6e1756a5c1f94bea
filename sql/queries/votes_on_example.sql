-- Who said what about this example?
SELECT vote_id, created_at, run_id, voter, answer, source, counts, comment
FROM vote_history
WHERE dataset = :dataset AND id = :id
ORDER BY vote_id
