from tests import crowd, toy
from tests.review.people import Desk

RUN = ("run", "toy", "--config", "settings.toml")


def in_order(text, *parts):
    for part in parts:
        assert part in text, (part, text)
        text = text.partition(part)[2]


def test_a_story_runs_from_delivery_to_undo_in_the_terminal_and_at_the_desk(workspace, urc2, tmp_path):
    toy.load(workspace, tmp_path)
    urc2(*RUN, code=3)
    (tmp_path / "v.csv").write_text("id,voter,label,comment\nhard0,<ann>,green,[red]a \x1b[2Jslip\n")
    urc2("review", "import", "toy", "v.csv")
    urc2("review", "import", "toy", toy.write_votes("v.csv", dict.fromkeys(toy.ASKED, "blue"), "<ann>"))
    urc2(*RUN)
    for _ in range(2):
        urc2(*RUN, "--set", "review.budget=0")
    assert (
        "Its label is blue, at weight 1: relabelled by people (<ann>)" in urc2("explain", "toy", "hard0").out
    )
    urc2("undo", "toy", 1)
    in_order(
        urc2("explain", "toy", " hard0 ").out,
        *("a red dog called hard0", "Its label is red, at weight 1, as delivered", "Delivered in rows.csv"),
        *("Sent to people: the teachers find it ambiguous", "Teacher a: red 36%, green 34%, blue 30%"),
        *("<ann> voted green. “[red]a \\x1b[2Jslip” (No longer counts.)", "<ann> voted blue"),
        *("red → blue, at weight 1. (No longer counts.)", "run 2–3 Left alone: it was decided before"),
        "undid that run's decision. That left it red, at weight 1.",
    )
    assert "no example with the id 'HARD0'" in urc2("explain", "toy", "HARD0", code=2).err

    desk = Desk(workspace)
    lead = desk.person("lee", "lead")
    in_order(lead.get("explain?id=hard0").text, 'id="story"', "&lt;ann&gt; voted blue", "undid that run")
    assert [lead.client.get(f"{lead.at}/explain?id={key}").status_code for key in ("x", "%00")] == [404] * 2
    assert desk.person("ann").client.get(f"{lead.at}/explain?id=hard0").status_code == 403


def test_a_held_edit_and_its_acceptance_are_told(urc2):
    crowd.load(urc2, dev=20)
    urc2(*crowd.RUN, "--set", "review.budget=0")
    key, label = urc2.sql("SELECT id, proposed_label FROM proposals").iloc[0]
    urc2("accept", "crowd", key, "--yes")
    told = urc2("explain", "crowd", key).out
    in_order(
        told,
        "Chance that the label is wrong",
        f"The gate held back an edit to {label}",
        "accepted by a person",
    )
