"""MQTT: reaching the broker, staying connected, and reading it quickly."""
