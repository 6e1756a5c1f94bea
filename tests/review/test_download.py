import pytest


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_a_lead_downloads_what_the_command_exports(desk, urc2, tmp_path, kind):
    lea = desk.person("lea", "lead")
    assert f'href="/datasets/toy/labels.{kind}"' in lea.get("reports").text
    answer = lea.get(f"labels.{kind}")
    urc2("export", "toy", file := tmp_path / f"out.{kind}")
    assert answer.content == file.read_bytes()
    assert answer.headers["content-disposition"] == f'attachment; filename="toy.{kind}"'


def test_a_download_names_its_formats_and_its_limit(desk, urc2, monkeypatch):
    lea, size = desk.person("lea", "lead"), len(urc2.labels())
    unknown = lea.client.get(f"{lea.at}/labels.xls")
    assert (unknown.status_code, "xlsx" in unknown.text) == (422, True)

    monkeypatch.setattr("urc2_tasks.review.download.MAX_EXAMPLES", size)
    assert lea.get("labels.xlsx").content.startswith(b"PK")
    monkeypatch.setattr("urc2_tasks.review.download.MAX_EXAMPLES", size - 1)
    refused = lea.client.get(f"{lea.at}/labels.xlsx")
    assert (refused.status_code, "urc2 export toy toy.xlsx" in refused.text) == (409, True)
