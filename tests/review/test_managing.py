"""Uploads, actions, settings and downloads. Orders are carried out in the test's own process."""

import gzip
import io
import re
from functools import partial
from html import unescape
from pathlib import Path

import pandas as pd
import pytest

from tests import toy
from tests.review.people import ADMIN, Desk
from tests.review.test_access import MARKUP
from tests.review.test_run_status import BLUE
from tests.wheel import ROOT
from urc2_tasks import home
from urc2_tasks.datasets.inbox_folder import Inbox
from urc2_tasks.datasets.pending_files import MOST_BYTES
from urc2_tasks.errors import InputError
from urc2_tasks.inbox.process import Intake
from urc2_tasks.report import advice
from urc2_tasks.review.manage.settings import FIELDS
from urc2_tasks.runner import actions, background, run_lock

on_sqlite = pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
ROWS = "Nr;Said;Kind\n1;good kettle;pro\n2;café leaks;con\n3;fine;pro\n"
ROLES = {"id": "Nr", "text": "Said", "label": "Kind"}


@pytest.fixture
def site(workspace, monkeypatch):
    site = Desk(workspace)
    site.orders = []
    monkeypatch.setattr(site.supervisor, "_start", lambda order: site.orders.append(order) or "host:1:1")
    site.work = lambda: background.carry_out(workspace, site.orders.pop(0))
    return site


@pytest.fixture
def admin(site):
    return site.person(ADMIN, None)


def shown(person, path, **choices):
    return unescape(person.client.get(f"{person.at}/{path}", params=choices).raise_for_status().text)


def test_a_file_is_checked_mended_and_taken_once(site, admin, urc2):
    file = f"files/{admin.upload('week 1.csv', ROWS.encode('cp1252'))}"
    assert "name its encoding with “Encoding”" in shown(admin, file)
    page = shown(admin, file, encoding="cp1252")
    assert ("café leaks" in page, "Add the round" in page, "--column" in page) == (True, False, False)
    assert "It adds 3 examples" in admin.confirm(file, encoding="cp1252", round="first", **ROLES)
    assert urc2.sql("SELECT * FROM current_labels").empty
    admin.post(file, **admin.sent)
    assert len(site.orders) == 1
    site.work()
    admin.post(file, **admin.sent)
    rows = urc2.sql("SELECT id, round, text_a, label FROM current_labels ORDER BY id")
    assert rows.to_numpy().tolist()[1] == ["2", "first", "café leaks", "con"]
    assert urc2.sql("SELECT actor FROM dataset_events")["actor"].tolist() == [ADMIN]
    assert not [path for path in Path(home.inbox()).rglob("*") if path.is_file()]

    later = f"files/{admin.upload('b.csv', (ROWS.replace('fine;pro', 'fine;con') + '4;new;con').encode())}"
    assert "the id '3' is already in round 'first' with another label" in shown(admin, later)
    page = admin.confirm(later, skip_bad="on")
    assert all(words in page for words in ("1 to train", "known already: 2", "sets aside 1 bad row"))
    site.work()
    assert urc2.sql("SELECT id FROM current_labels WHERE round = 'b'")["id"].tolist() == ["4"]


@on_sqlite
def test_the_same_choices_give_what_the_command_gives(site, admin, urc2):
    Path("pairs.csv").write_text("q,x,y,won\n" + "".join(f"q{n},x{n},y{n},{'ab'[n % 2]}\n" for n in range(6)))
    urc2("ingest", "typed", "pairs.csv", "--column=texts=q,x,y", "--column=label=won", "--preference")
    roles = {"text": "q", "text_pair": "x", "text_3": "y", "label": "won"}
    admin.confirm(
        f"files/{admin.upload('pairs.csv', Path('pairs.csv').read_bytes())}", task="preference", **roles
    )
    site.work()
    assert site.workspace.dataset("toy").task == site.workspace.dataset("typed").task
    admin.confirm(
        f"files/{admin.upload('more.csv', b'a,b,c,won' + bytes([10]) + b'3,2,1,a')}",
        **roles | dict(zip(roles, "cba", strict=False)),
    )
    site.work()
    texts = urc2.sql(
        "SELECT t.* FROM example_texts t JOIN current_labels c USING (dataset, id) WHERE round = 'more'"
    )
    assert dict(zip(texts["field"], texts["text"], strict=True)) == {"q": 1, "x": 2, "y": 3}


@on_sqlite
def test_a_file_that_the_inbox_refused_is_mended_in_place_or_by_another(site, admin, workspace, urc2):
    (folder := Path(home.inbox(), "toy/dev")).mkdir(parents=True)
    for name in ("a.csv", "b[1].csv"):
        (folder / name).write_text(ROWS)
    Intake(workspace, Inbox(home.inbox()), 0).take()
    first, second = re.findall(r"files/refused-\d+", admin.client.get("/").text)
    assert 'value="dev" selected' in shown(admin, second)
    admin.confirm(second, **ROLES)
    site.work()
    assert len(urc2.sql("SELECT * FROM current_labels")) == 3
    key = admin.upload("fixed.csv", b"text,label\nmore,pro\n", replaces=first.removeprefix("files/"))
    assert re.findall(r"files/([\w-]+)", admin.client.get("/").text) == [key]
    admin.post(f"files/{key}/discard")
    assert "files/" not in admin.client.get("/").text
    assert len(list(Path(home.inbox(), "_refused").rglob("*.csv"))) == 2


@on_sqlite
def test_a_file_past_the_limit_is_refused_quickly(admin):
    headers = {"content-type": "application/octet-stream", "content-length": str(MOST_BYTES + 1)}
    assert admin.client.post(f"{admin.at}/files?name=a.csv", headers=headers).status_code == 413
    key = admin.upload("a.csv.gz", gzip.compress(b"a" * (MOST_BYTES + 1), 1))
    assert "at most 50 MB" in shown(admin, f"files/{key}")
    for name in ("", "..", "a" * 201):
        admin.upload(name, b"a", 409)
    admin.at = "/datasets/a b"
    admin.upload("a.csv", b"a", 409)


@on_sqlite
def test_a_files_name_and_contents_stay_text(site, admin, tmp_path):
    name = "<img src=x onerror=alert(1)>{{ 6 * 7 }}*.csv"
    rows = pd.DataFrame({MARKUP: [MARKUP, "b", "c"], "label": ["<img a>", "<img b>", "<img b>"]})
    file = f"files/{admin.upload('../../' + name, rows.to_csv(index=False).encode())}"
    assert [path.parent.parent.name for path in tmp_path.rglob("*.csv")] == ["toy"]
    pages = [
        admin.client.get("/"),
        admin.get(file),
        admin.client.get(f"{admin.at}/{file}", params={"text": MARKUP}),
    ]
    admin.confirm(file, text=MARKUP)
    site.work()
    pages += [admin.get("overview"), admin.get(f"act/classes?action=rename&name=<img a>&to={MARKUP}")]
    for page in pages:
        assert "&lt;img" in page.text
        assert not [tag for tag in ("<script>", "<img") if tag in page.text]


@on_sqlite
def test_an_erasure_discards_its_own_uploads_and_tells_a_lead_of_no_other_dataset(
    site, admin, workspace, tmp_path
):
    other = Desk(workspace, "secret").person(ADMIN, None)
    for person, name in [(admin, "toy"), (other, "secret")]:
        toy.load(workspace, tmp_path, name)
        person.upload("again.csv", content := Path("rows.csv").read_bytes())
    assert "The dataset secret has the same text" in shown(admin, "act/erase", ids="easy10")
    pages = (lea := site.person("lea", "lead")).confirm("act/erase", ids="easy10")
    site.work()
    pages += shown(lea, "overview") + shown(lea, "sql", query="SELECT summary FROM dataset_events")
    assert (pages.count("Erases 1 example"), "secret" in pages) == (3, False)
    [kept] = Path(home.inbox()).rglob("*.csv")
    assert (kept.parent.parent.name, kept.read_bytes()) == ("secret", content)
    later = shown(lea, f"files/{lea.upload('later.csv', content)}")
    assert ("they were erased: 1" in later, "dog called" in later) == (True, False)


@on_sqlite
def test_an_action_that_will_be_tried_again_has_not_failed_yet(admin, workspace, tmp_path):
    toy.load(workspace, tmp_path)
    attempt = partial(actions.recorded, workspace.ledger, "urc2_undo/1", "toy", "undo", "lea", retries=True)
    with pytest.raises(OSError, match="disk"), attempt():
        raise OSError("The disk is full")
    assert "is under way" in admin.client.get("/").text
    actions.end(workspace.ledger, "urc2_undo/1")
    assert "The disk is full" in admin.confirm("act/dismiss", which="urc2_undo/1")
    assert "undo" not in admin.client.get("/").text
    with attempt() as record:
        record.done(["Cleared, and done."])
    assert "Cleared, and done." in shown(admin, "overview")


def test_a_change_waits_behind_a_run_and_can_be_cancelled(site, admin, workspace, tmp_path, monkeypatch):
    toy.load(workspace, tmp_path)
    toy.run(workspace, tmp_path)
    assert "Run 1 holds toy" in shown(admin, "act/start")
    assert "queued until that ends" in admin.confirm("act/classes", action="rename", name="red", to="rose")

    def cancel(_seconds):
        [which] = re.findall(r'which=([^"]+)', admin.client.get("/").text)
        admin.confirm("act/dismiss", which=which)
        admin.confirm("act/cancel", run=1)

    monkeypatch.setattr(background.time, "sleep", cancel)
    with pytest.raises(InputError, match="cancelled this"):
        site.work()
    assert workspace.dataset("toy").task.classes == toy.CLASSES
    assert "root cancelled it" in shown(admin, "overview")


@on_sqlite
def test_nothing_is_done_on_a_preview_that_no_longer_holds(site, admin, workspace, tmp_path, urc2):
    toy.load(workspace, tmp_path)
    toy.run(workspace, tmp_path, replay=toy.write_votes("v.csv", BLUE))
    admin.confirm("act/undo", run=1)
    urc2("relabel", "toy", "hard0", "green")
    assert "changed since" in admin.post("act/undo", 409, **admin.sent | {"token": "0" * 12})["detail"]
    assert len(site.orders) == 1
    assert "There is no run 7" in shown(admin, "act/undo", run=7)
    assert "Budget: input should be" in shown(admin, "act/start", budget="many")


@on_sqlite
def test_an_order_that_fails_or_is_cut_off_says_so(site, admin, workspace, tmp_path, urc2):
    toy.load(workspace, tmp_path)
    urc2("configure", "toy", "--config", "settings.toml")
    admin.confirm("act/start")
    assert "about to begin already" in shown(admin, "act/certify")
    Path("a.csv").unlink()
    with pytest.raises(InputError):
        site.work()
    assert re.search("A run that root asked for failed: .*a.csv", admin.client.get("/").text)
    admin.confirm("act/withdraw", round="rows")
    with workspace.ledger.write() as connection:
        actions.actions.hand_to(connection, site.orders[0].token, run_lock.this_process()[:-4])
    actions.sweep(workspace.ledger)
    assert actions.CUT_OFF in admin.client.get("/").text


@on_sqlite
def test_settings_are_checked_and_only_an_admin_names_files_and_servers(
    site, admin, workspace, tmp_path, urc2
):
    toy.load(workspace, tmp_path)
    urc2("configure", "toy", "--config", "settings.toml", "--set", "seed=3")
    lea, form = site.person("lea", "lead"), dict.fromkeys(FIELDS, "") | {"based_on": 1, "profile": "cpu"}
    assert 'name="review.budget" value="4"' in shown(lea, "configure")
    assert lea.post("configure/check", **form | {"review.max_votes": "26"}).keys() == {"review.max_votes"}
    assert "review.budget" in admin.post("configure/check", **form, more="review.bugdet=3")["more"]
    for wrong in (
        {"review.max_votes": "26"},
        {"more": "seed=1"},
        {"llm.base_url": "x"},
        {"profile": "/etc/x"},
    ):
        lea.post("configure", 409, **form | wrong)
    lea.post("configure", **form | {"review.target_error": "0.05"})
    now = urc2("configure", "toy").out
    assert all(kept in now for kept in ('"seed": 3', "a.csv", '"target_error": 0.05', '"budget": 300'))
    assert "meanwhile" in admin.post("configure", 409, **form)["detail"]


@on_sqlite
def test_a_release_is_streamed_whole_and_a_damaged_one_is_not(admin, workspace, tmp_path, monkeypatch):
    monkeypatch.setattr("urc2_tasks.review.manage.releases.ROWS_AT_ONCE", 3)
    toy.load(workspace, tmp_path)
    toy.run(workspace, tmp_path, replay=toy.write_votes("v.csv", BLUE))
    [stored] = tmp_path.glob("home/artifacts/toy/releases/1-*/*/train.parquet")
    assert admin.get("releases/1/train.parquet").content == stored.read_bytes()
    columns = ["id", "text", "label", "weight", "supplier"]
    got = pd.read_csv(io.BytesIO(admin.get("releases/1/train.csv").content))
    assert got[columns].to_numpy().tolist() == pd.read_parquet(stored)[columns].to_numpy().tolist()
    stored.write_bytes(stored.read_bytes()[:-1])
    assert "damaged" in admin.client.get(f"{admin.at}/releases/1/train.csv").json()["detail"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Name it with --column text=NAME, or not.", "Name it with “Text”, or not."),
        (
            "Pass --column 'label=My verdict', or --column label= to go on.",
            "Choose “Label: My verdict”, or “Label: none” to go on.",
        ),
        (
            "If it does, pass --missing -1. Or pass --skip-bad.",
            "If it does, choose “Marks for no label: -1”. Or choose “Set bad rows aside”.",
        ),
        (
            "Leave --labels out, or list them with --labels a,b,c.",
            "Leave “Classes” out, or list them with “Classes”.",
        ),
        (
            "pass --multi-label '|'. `urc2 cancel toy` ends it",
            "choose “Between several classes: |”. “Cancel” ends it",
        ),
        (r"--column 'a'\'b'", r"“'a'\'b'”"),
        ("the label '--split' is odd", "the label '--split' is odd"),
    ],
)
def test_advice_names_fields_in_the_browser(message, expected):
    assert advice.in_browser(message) == expected


def test_every_flag_that_a_refusal_can_name_has_its_field():
    elsewhere = {"--from-split", "--subset", "--overwrite", "--replace", "--voter"}
    sources = "".join(path.read_text() for path in (ROOT / "urc2_tasks/formats").rglob("*.py"))
    assert set(re.findall("--[a-z][a-z-]+", sources)) - elsewhere == {
        "--column",
        *advice.FIELDS,
        *advice.CHOICES,
    }
