-- What the latest audit of each dataset found, as far as it still applies.
SELECT
    s.dataset, s.id, s.issue, s.score, s.label, s.suggested_label, related.key AS related_id,
    con.text_a, con.text_b, s.detail, s.event_id
FROM last_audits a
JOIN standing_issues s ON s.event_id = a.event_id
JOIN contents con ON con.id = s.content_id
LEFT JOIN examples related ON related.id = s.related_id
