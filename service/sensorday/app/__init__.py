"""The use cases. Every write goes through the ingest service, and every read through the query service."""
