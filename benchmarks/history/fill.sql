-- One dataset of :size examples in ten rounds, and ten runs that each route every example.
-- Each run judges one round: it decides on 3 per cent of it, with a vote on two thirds of those, asks the LLM about
-- 4 per cent, and trains a teacher on that round. The last undo takes back the models' edits of run 5.
SET session_replication_role = replica;

INSERT INTO datasets (id, name, fields) VALUES (1, 'large', '["premise", "hypothesis"]');
INSERT INTO classes VALUES (1, 1, 0, 'entailment'), (2, 1, 1, 'neutral'), (3, 1, 2, 'contradiction');
UPDATE classes SET slot = position, shown = name;
INSERT INTO voters SELECT n, 1, 'voter ' || n FROM generate_series(1, 20) n;
CREATE TEMP VIEW ten AS SELECT n FROM generate_series(1, 10) n;
INSERT INTO rounds SELECT n, 1, 'round ' || n FROM ten;
INSERT INTO events (id, dataset_id, kind, run_id, actor)
SELECT n, 1, 'ingest', NULL, 'benchmark' FROM ten
UNION ALL SELECT 10 + n, 1, 'publish', n, 'benchmark' FROM ten
UNION ALL SELECT 21, 1, 'undo', 5, 'benchmark';
INSERT INTO deliveries SELECT n, n, n, 'round.jsonl', '', :size / 10, 0, '{}' FROM ten;

INSERT INTO examples SELECT n, 1, 1 + (n - 1) * 10 / :size, md5(n::text) FROM generate_series(1::bigint, :size) n;
INSERT INTO contents SELECT id, id, repeat(key || ' ', 10), repeat(key, 2), '{}' FROM examples ORDER BY id;
INSERT INTO revisions SELECT id, id, round_id, round_id, id, key, key, 1 + id % 3, 'train', FALSE FROM examples;

INSERT INTO chains SELECT n, 1, :size FROM ten;
INSERT INTO runs (id, dataset_id, chain_id, iteration, state, runner, owner, folder, profile, settings, code_version,
                  vote_cutoff, heartbeat_at, ended_at)
SELECT n, 1, n, 1, 'published', 'cli', '', '', 'cpu', '{}', '', n * :size / 10, now(), now() FROM ten;
INSERT INTO run_starts SELECT n, 9 + n, 'now', NULL FROM ten;
INSERT INTO releases SELECT n, 10 + n, '', 1, '{}', 'plateau', 'temperature' FROM ten;
INSERT INTO routings
SELECT id, n, id, CASE WHEN round_id = n AND id % 25 = 0 THEN 'llm' ELSE 'none' END,
       CASE WHEN round_id = n THEN 'teachers_disagree' ELSE 'earlier_round' END,
       random(), random(), random(), random(), FALSE, TRUE, CASE WHEN round_id = n THEN random() END
FROM ten, LATERAL (SELECT * FROM examples ORDER BY id OFFSET 0) examples;
INSERT INTO llm_calls
SELECT round_id, id, 'llm', '', key, 'against_label', 1 + (id / 25) % 3, 200, 1, '[0.2, 0.3, 0.5]', 0.001, 'llm', 0, FALSE
FROM examples WHERE id % 25 = 0;
INSERT INTO requests (id, example_id, revision_id, run_id, reason, wave, votes_wanted, sampling_chance, belief, priority)
SELECT id, id, id, round_id, 'ambiguous', 1, 1, 1, '[0.2, 0.3, 0.5]', 1 FROM examples WHERE id % 100 < 2;
INSERT INTO votes (id, example_id, revision_id, voter_id, answer, class_id, source, request_id, charged_chain_id)
SELECT id, id, id, 1 + (id / 100) % 20, 'class', 1 + (id / 2) % 3, 'desk', id, run_id FROM requests;
INSERT INTO decisions
SELECT id, 10 + round_id, round_id, id, id, 1 + id % 3, 1 + (id / 2) % 3, 1, '[0.2, 0.3, 0.5]',
       CASE WHEN id % 100 < 2 THEN 'human' ELSE 'none' END, 'ambiguous', 'relabelled',
       CASE WHEN id % 100 < 2 THEN 'human' ELSE 'model' END, 'someone'
FROM examples WHERE id % 100 < 3;
INSERT INTO held_edits SELECT round_id, id, 1, 0.8, '[0.8, 0.1, 0.1]', 'no_evidence' FROM examples WHERE id % 100 = 3;
INSERT INTO undos VALUES (21, 5, 'none', NULL, FALSE, TRUE, '');
INSERT INTO revocations (event_id, decision_id) SELECT 21, id FROM decisions WHERE run_id = 5 AND lane = 'none';

INSERT INTO training_sets SELECT n, 1, 'rows ' || n FROM ten;
INSERT INTO training_rows SELECT round_id, id, 1 + id % 3, 1 FROM examples;
INSERT INTO teacher_versions (id, dataset_id, fingerprint, kind, source, training_set_id, spec)
SELECT n, 1, n::text, 'model', 'teacher', n, '{}' FROM ten;
INSERT INTO run_teachers SELECT n, 'after', 'teacher', n FROM ten;
INSERT INTO promotions SELECT n, 10 + n, 'teacher', n, TRUE, 'trained' FROM ten;
INSERT INTO metrics
SELECT n, phase, 'ensemble', split, TRUE, metric, random(), 1000
FROM ten, unnest('{before,after}'::text[]) phase, unnest('{dev,test}'::text[]) split,
     unnest('{accuracy,nll,maxp_ece}'::text[]) metric;
INSERT INTO estimates SELECT n, n, n, 'wrong_after', :size / 10, 50, 20, 90 FROM ten;
