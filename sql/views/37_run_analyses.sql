/*
The numbers behind the figures of [a run's report](history.md#the-report). Order by `position`.

- run_id, position, analysis: The run, the row's place in the order, and the kind of analysis.
- phase, split, id: The phase (`before` or `after`), the split and the example, where the analysis has them.
- subject, item, x, value: These depend on the analysis; see the next table.
- low, high, examples: The interval of `value`, and the number of examples behind it.

| Analysis | `subject` | `item` | `x` | `value` |
|---|---|---|---|---|
| `change` | Whether the split is `trusted` or `unverified` | Metric | Before | After minus before |
| `wrong_removed` | | | The chance that it is above 0 | Estimated wrong labels before minus after |
| `votes_to_target` | | | | About how many votes another chain would need for a missed target. Empty if no number would do |
| `llm_trial` | The LLM's name | `kept`, `dropped`, or why it was not tried: `cannot_count`, `answered_earlier`, `nothing_to_judge`, `no_trial` or `no_examples_allowed` | Examples asked after the trial | Empty: `examples` are those of the trial |
| `reliability` | `raw` or `calibrated` | Confidence: `maxp` or `entropy` | A bin's mean confidence | Its accuracy |
| `risk_coverage` | `raw` | The same | Coverage | Risk |
| `e_aurc` | `raw` | The same | AURC | E-AURC |
| `quadrant` | Quadrant | Cuts: `percentile`, `percentile_before` or `absolute` | | Share |
| `quadrant_cut` | `aleatoric` or `epistemic` | The same | | The cut |
| `round_mean` | The same | Round | | Mean |
| `mi_change` | `edited` or `others` | | Median ΔMI | Mean ΔMI |
| `mi_decile` | | | Decile of E before | Mean E |
| `mi_histogram` | | | The middle of a bar, from `low` to `high` | |
| `class_size` | | Class | | |
| `class_recall` | A teacher, or `ensemble` as released | Class | Its examples that are predicted right | Recall, of `examples` with that label |
| `class_precision` | The same | Class | The same | Precision, of `examples` with that prediction |
| `balanced_accuracy` | The same | | | The mean recall |
| `over_commonest` | The same | The commonest class | Its share | Accuracy minus that share |
| `class_confusion`, `class_number` | | | | Read them through [`class_confusions`](#class_confusions) |
| `sample_edit` | | | The teachers' mean for the old label | For the new one |
| `votes_per_example` | | | Votes | |
| `vote_agreement` | | | Share of pairs that agree | Krippendorff's alpha |
| `vote_class` | Latent class | | The usual number of votes | π |
| `vote_confusion` | Latent class | Class voted | | Θ |
| `vote_tally` | | Votes for each class | | |
| `vote_stability` | | | Votes kept, or empty for all | Shift of the borders |
| `cai` | Who gave the second opinion | | Consistent examples | The CAI ratio; in the phase `after`, once co-aligned |
| `labeller` | Its name. The split is `seeds` or `llm_trial` | Metric | | On seeds that it was not trained on |
| `labelled` | | Class | Seeds used for training | |
| `source` | Source of labels | | | |
| `confidence` | | | | Empty: a bar from `low` to `high` |
| `stray` | | | | The confidence of an example that fits no class |
| `class_search` | | An added class | | Empty: `examples` are the likely members that the run reopened |
| `map` | `consistent`, `inconsistent` or `unseen` | Label | Horizontal position | Vertical position |

A class with no example has no recall, and one that is never predicted has no precision. A and E are aleatoric
and epistemic uncertainty, ΔMI is the change in E, and AURC is the area under the risk–coverage curve.
[Votes](votes.md) explains π and Θ.
*/
-- The numbers behind the figures of a run's report.
SELECT
    ds.name AS dataset,
    an.run_id,
    an.id AS position,
    an.analysis,
    an.phase,
    an.split,
    an.subject,
    an.item,
    ex.key AS id,
    an.x,
    an.value,
    an.low,
    an.high,
    an.examples
FROM analyses an
JOIN runs ru ON ru.id = an.run_id
JOIN datasets ds ON ds.id = ru.dataset_id
LEFT JOIN examples ex ON ex.id = an.example_id
