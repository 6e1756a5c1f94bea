/*
One row per finding of the latest [audit](audit.md#findings) that still applies.

- id, text_a, text_b, label: The example, its texts, and its label now.
- issue, score, detail: The kind of issue, how sure the audit is, and what exactly it found.
- suggested_label: For a doubtful label, the likeliest other class.
- related_id: For a duplicate or a leak, the other example.
- event_id: The event of the audit, or of the run that made the audit.
*/
-- What the latest audit of each dataset found, as far as it still applies.
SELECT
    s.dataset, s.id, s.issue, s.score, s.label, s.suggested_label, related.key AS related_id,
    con.text_a, con.text_b, s.detail, s.event_id
FROM last_audits a
JOIN standing_issues s ON s.event_id = a.event_id
JOIN contents con ON con.id = s.content_id
LEFT JOIN examples related ON related.id = s.related_id
