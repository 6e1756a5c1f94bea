-- One row per published labelling. The CAI ratio is the first one in its analyses.
SELECT
    ds.name AS dataset,
    lb.run_id,
    lb.event_id,
    vo.name AS person,
    lb.adopted,
    lb.method,
    lb.labeller,
    lb.seeds,
    lb.examples,
    lb.expected_accuracy,
    lb.chance,
    cai.value AS cai,
    cai.subject AS cai_witness,
    lb.warnings,
    EXISTS (SELECT 1 FROM undos u WHERE u.run_id = lb.run_id AND u.withdraws) AS undone
FROM labellings lb
JOIN runs ru ON ru.id = lb.run_id
JOIN datasets ds ON ds.id = ru.dataset_id
LEFT JOIN voters vo ON vo.id = lb.voter_id
LEFT JOIN analyses cai ON cai.id = (
    SELECT MIN(a.id) FROM analyses a WHERE a.run_id = lb.run_id AND a.analysis = 'cai'
)
