-- A finding lapses with its example's text. One on a label also lapses when that changes or people settle it.
SELECT
    f.event_id, f.example_id, f.issue, f.score, f.related_id, f.detail, suggested.shown AS suggested_label,
    l.dataset, l.id, l.label, l.content_id
FROM issues f
JOIN labels l ON l.example_id = f.example_id AND l.content_id = f.content_id
LEFT JOIN classes judged ON judged.id = f.class_id
LEFT JOIN classes suggested ON suggested.id = f.suggested_class_id
WHERE f.issue <> 'label'
   OR (l.label = judged.shown AND l.label <> suggested.shown AND l.decided_by NOT IN ('human', 'replay', 'operator'))
