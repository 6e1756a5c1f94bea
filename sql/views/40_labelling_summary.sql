/*
One row per published [labelling](labelling.md).

- run_id, event_id: The run, and the event at which it published.
- person: The person whose votes were its seeds, if it used only one person's.
- adopted: Whether its machine labels became the dataset's labels.
- method, labeller: `best` or `paper`, and the labeller that it chose.
- seeds, examples: The number of seeds that it used, votes included, and of examples that it labelled.
- expected_accuracy: The mean confidence of its machine labels.
- chance: The accuracy of always guessing the commonest class, on the seeds used for validation.
- cai, cai_witness: [The CAI ratio](labelling.md#the-cai-ratio), and the model that gave the second opinion
  for it.
- warnings: Its warnings, as a JSON list of sentences.
- undone: Whether it has been undone.
*/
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
