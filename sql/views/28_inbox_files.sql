-- What became of each file that reached the inbox.
SELECT dataset, id AS arrival_id, file, outcome, note, created_at AS seen_at FROM arrivals
