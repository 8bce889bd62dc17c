"""A subscriber that stores what devices publish to an MQTT broker. docs/mqtt.md describes it."""
