/*
One row per file that reached the inbox.

- arrival_id, file, seen_at: The arrival's number, the file, and when it was seen.
- outcome, note: `accepted`, `refused` or `waiting`, and why.
*/
-- What became of each file that reached the inbox.
SELECT dataset, id AS arrival_id, file, outcome, note, created_at AS seen_at FROM arrivals
