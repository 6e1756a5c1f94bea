/*
One row per example and column of your own, such as a supplier. Join it to other views on `dataset` and `id`.

- id: The example.
- name, value: The column's name, and its value as text. Cast the value to compare numbers.
*/
-- One row for each example and each of the user's own columns.
SELECT l.dataset, l.id, cell.key AS name, cell.value
FROM labels l
JOIN contents con ON con.id = l.content_id
CROSS JOIN json_each_text(CAST(con.extra AS JSON)) cell
