"""Migrations and views, installed as `urc2_tasks.sql`."""
