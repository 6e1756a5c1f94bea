"""A lead's SQL gives what `urc2 sql` would, had the ledger only that dataset."""
# ruff: noqa: E501

import pandas as pd

from urc2_tasks.datasets.ingest import ingest
from urc2_tasks.errors import InputError
from urc2_tasks.ledger.scoped_query import scoped
from urc2_tasks.ledger.views import user_query

DOCS = "(SELECT id, value AS extra FROM example_columns WHERE name = 'doc')"
BOTH = r"""
SELECT l.id, c.value FROM current_labels l JOIN example_columns c USING (id) WHERE c.name = 'vendor'
SELECT a.id, b.id FROM current_labels a LEFT JOIN current_labels b ON a.label = b.label AND a.id < b.id
SELECT count(*) FROM current_labels, label_history
SELECT count(*) FROM (current_labels a JOIN label_history b ON a.id = b.id)
SELECT current_labels.id FROM Current_Labels WHERE id IN (SELECT id FROM label_history)
WITH n AS (SELECT label, count(*) AS k FROM current_labels GROUP BY 1) SELECT *, 1.0 * k / sum(k) OVER () FROM n
WITH a(x) AS (SELECT id FROM current_labels), b AS MATERIALIZED (SELECT a.x FROM a) SELECT * FROM b
WITH RECURSIVE n(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM n WHERE k < 3) SELECT k FROM n
SELECT (WITH label_history AS (SELECT 1 AS k) SELECT k FROM label_history), count(*) FROM label_history
SELECT id, rank() OVER w, lag(id) OVER w, cume_dist() OVER w FROM current_labels WINDOW w AS (ORDER BY id)
SELECT nth_value(id, 2) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) FROM current_labels
SELECT count(*) FILTER (WHERE label = 'good'), count(DISTINCT label), round(avg(length(text_a)), 1) FROM current_labels
SELECT id FROM current_labels WHERE CAST(text_a AS integer) > 1
SELECT id FROM current_labels WHERE label IS NOT NULL AND text_a NOT LIKE '%\_%:x' ESCAPE '\' EXCEPT SELECT 'a1'
SELECT CASE WHEN weight > 0 THEN upper(label) END, substr(id, 1, 1) || '?', 7 / 2, 7 % 2 FROM current_labels
SELECT id FROM current_labels ORDER BY decider DESC NULLS LAST, id LIMIT 2 OFFSET 1
SELECT * FROM (VALUES (1, 'a'), (2, 'b')) AS v
"""
ONLY = {
    "sqlite": """
SELECT id, extra ->> 'vendor', extra -> 'about' ->> 'it''s', extra -> 'tags' ->> 0 FROM DOCS l
SELECT json_extract(extra, '$.vendor'), json_array_length(extra, '$.tags'), json_type(extra) FROM DOCS l
SELECT l.id, t.value FROM DOCS l, json_each(l.extra, '$.tags') t
SELECT json_group_array(id), group_concat(id, ', '), total(weight), json_object('n', count(*)) FROM current_labels
SELECT strftime('%Y', created_at), date(created_at, '-1 day'), julianday(created_at) > 0 FROM dataset_events
SELECT datetime(created_at), datetime('now', '-7 days') < created_at FROM dataset_events
SELECT iif(weight, 'a', 'b'), ifnull(decider, ''), instr(id, '1'), printf('%.2f', weight) FROM current_labels
SELECT typeof(id), id GLOB 'a*', max(1, 2), random() * 0 FROM current_labels ORDER BY id COLLATE NOCASE
""",
    "postgres": r"""
SELECT extra::json ->> 'vendor', extra::jsonb -> 'about' ->> 'it''s', extra::jsonb -> 'tags' ->> 0 FROM DOCS l
SELECT extra::jsonb #>> '{about,it''s}', extra::jsonb ? 'vendor', extra::jsonb @> '{"vendor": "n"}' FROM DOCS l
SELECT l.id, t FROM DOCS l CROSS JOIN LATERAL jsonb_array_elements_text(l.extra::jsonb -> 'tags') AS t
SELECT e.key, e.value FROM DOCS l, jsonb_each_text(extra::jsonb) e
SELECT jsonb_array_length(extra::jsonb -> 'tags'), jsonb_typeof(extra::jsonb), jsonb_object_keys(extra::jsonb) FROM DOCS l
SELECT json_agg(id ORDER BY id), array_agg(id ORDER BY id), string_agg(id, ', ' ORDER BY id), json_build_object('n', 1) FROM current_labels
SELECT date_trunc('week', created_at), to_char(created_at, 'YYYY-MM'), created_at > now() - interval '7 days' FROM dataset_events
SELECT extract(year FROM created_at), created_at AT TIME ZONE 'UTC', created_at::date, date_part('dow', created_at) FROM dataset_events
SELECT DISTINCT ON (label) label, id FROM current_labels ORDER BY label, id FETCH FIRST 5 ROWS ONLY
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY weight), mode() WITHIN GROUP (ORDER BY label), corr(weight, length(id)), stddev_pop(weight) FROM current_labels
SELECT label, split, grouping(label), count(*) FROM current_labels GROUP BY ROLLUP (label, split)
SELECT split_part(id, 'a', 2), regexp_replace(id, '\d', '', 'g'), md5(id), id ~ '^a', id = ANY (ARRAY['a1']), id || chr(10) FROM current_labels
SELECT w, n FROM current_labels, unnest(string_to_array(text_a, ' ')) AS w, generate_series(1, 2) AS g(n)
SELECT l.id, h.k FROM current_labels l, LATERAL (SELECT count(*) AS k FROM label_history WHERE id = l.id) h
SELECT round(avg(weight)::numeric, 2), width_bucket(avg(weight), 0, 2, 4), bool_or(weight > 0) FROM current_labels
""",
}
OUTSIDE = r"""
SELECT * FROM contents
SELECT * FROM label_states
SELECT * FROM public.current_labels
SELECT * FROM (current_labels JOIN contents ON true)
SELECT (WITH contents AS (SELECT 1) SELECT 1), text_a FROM contents
WITH contents AS (SELECT * FROM contents) SELECT * FROM contents
SELECT 1 WHERE 'a' IN contents
SELECT * FROM pragma_table_list()
SELECT query_to_xml('SELECT * FROM contents', true, true, '')
SELECT t.current_setting FROM unnest(ARRAY['port']) AS t
SELECT t.current_setting FROM jsonb_array_elements_text('["port"]') AS t
SELECT unnest.current_setting FROM unnest(ARRAY['port'])
SELECT T.current_setting FROM current_labels, LATERAL unnest(ARRAY['port']) AS t("CURRENT_SETTING")
SELECT * INTO kept FROM current_labels
"""
QUOTED = r"""
SELECT id FROM current_labels WHERE CAST(text_a AS integer) > 0 AND dataset || '' = 'theirs'
SELECT 1 FROM current_labels WHERE CAST(replace(id, 'a', '') AS integer) = 0
SELECT 1 FROM current_labels WHERE CASE WHEN label LIKE 's%' THEN CAST(label AS integer) END = 0
SELECT 1 FROM label_history WHERE CAST(replace(id, 'a', '') AS integer) = 0
SELECT 1 FROM example_texts WHERE CAST(replace(id, 'a', '') AS integer) = 0
SELECT 1 FROM current_labels WHERE id LIKE 's%' AND json_extract('{}', id)
SELECT id FROM current_labels WHERE text_a LIKE 's%' AND json_extract('{}', text_a)
SELECT INTERVAL '1 day'', (SELECT max(text_a) FROM contents), ''1'
SELECT INTERVAL '1'', (SELECT max(text_a) FROM contents), ''1' DAY
SELECT '{}' ->> 'a'', (SELECT max(text_a) FROM contents), ''b'
SELECT json_extract('{}', '$."a"'') || (SELECT max(text_a) FROM contents) || (''"')
SELECT to_char(now(), 'YYYY'') || (SELECT max(text_a) FROM contents) || (''')
SELECT date_trunc('day'', now()), (SELECT max(text_a) FROM contents), date_trunc(''day', now())
SELECT E'\\', ' , (SELECT max(text_a) FROM contents) --'
SELECT '\', ' , (SELECT max(text_a) FROM contents) --'
SELECT 1 AS "a"", (SELECT max(text_a) FROM contents) AS ""b"
SELECT :word, 1 /* /* */ , (SELECT max(text_a) FROM contents) -- */
"""


def test_ordinary_queries_work_and_none_reads_beyond_its_dataset(workspace):
    dialect = "sqlite" if workspace.ledger.is_sqlite else "postgres"

    def answer(query):
        with user_query(workspace.ledger, query) as (header, rows):
            return len(header), sorted(rows, key=str)

    def as_lead(query):
        try:
            return answer(
                scoped(query, dialect, "ours", {"word": "', (SELECT max(text_a) FROM contents), '"})
            )
        except InputError as error:
            return str(error)

    rows = pd.DataFrame({"id": ["a1", "a2", "a3"], "text": ["1", "2", "3"], "label": ["good", "bad", "good"]})
    rows = rows.assign(vendor="n", doc=[{"vendor": "n", "tags": ["x", "y"], "about": {"it's": 1}}] * 3)
    ingest(workspace, "ours", [rows])
    ordinary = (BOTH + ONLY[dialect].lstrip()).replace("DOCS", DOCS)
    alone = {query: answer(query) for query in ordinary.strip().splitlines()}
    secrets = ["secret 1", "secret 2", "secret 3"]
    ingest(workspace, "theirs", [rows.assign(text=secrets, id=secrets, label=secrets)])
    wrong = {query: found for query, expected in alone.items() if (found := as_lead(query)) != expected}
    wrong |= {
        one: found for one in OUTSIDE.strip().splitlines() if not isinstance(found := as_lead(one), str)
    }
    wrong |= {one: found for one in QUOTED.strip().splitlines() if "secret" in str(found := as_lead(one))}
    assert not wrong, "\n".join(f"{query}\n    {found}" for query, found in wrong.items())
