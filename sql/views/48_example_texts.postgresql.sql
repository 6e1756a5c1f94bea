/*
One row per example and text field.

- id: The example.
- position, field, text: The field's position from 0, its name, and the text.
*/
-- One row for each example and each of its text fields.
SELECT
    l.dataset, l.id, f.n - 1 AS position, f.name AS field,
    CASE f.n WHEN 1 THEN con.text_a WHEN 2 THEN con.text_b ELSE con.further_texts ->> CAST(f.n - 3 AS INTEGER) END AS text
FROM datasets ds
CROSS JOIN jsonb_array_elements_text(ds.fields) WITH ORDINALITY f (name, n)
JOIN labels l ON l.dataset = ds.name
JOIN contents con ON con.id = l.content_id
