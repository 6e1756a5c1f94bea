-- What has been undone, by whom, and why?
SELECT event_id, created_at, actor, run_id, undone_lane, undone_voter, decisions_undone, votes_undone, note
FROM dataset_events
WHERE dataset = :dataset AND event = 'undo'
ORDER BY event_id
