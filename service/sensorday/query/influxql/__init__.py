"""Answering InfluxQL from the views of devices."""
