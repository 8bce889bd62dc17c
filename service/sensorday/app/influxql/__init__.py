"""Answering InfluxQL through the query service. Imported at the first query, since its libraries take memory."""
