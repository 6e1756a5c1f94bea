"""The Assets that a training DAG can wait on."""

from airflow.sdk import Asset, AssetAlias

RELEASES = AssetAlias("urc2_releases")
"""Resolves to the Asset of every dataset that has published."""
LABELLINGS = Asset("urc2://labellings")
"""Any dataset has been labelled from seeds."""


def release_asset(dataset: str) -> Asset:
    """Use as `schedule=[release_asset("reviews")]`. Each event's extra describes one release."""
    return Asset(f"urc2://releases/{dataset}")
