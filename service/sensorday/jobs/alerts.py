"""The jobs of alerting. Every replica saves its arrivals, and the one with the lease does the rest."""

from sensorday.app.alerts.alerting import Alerting
from sensorday.app.last_seen import TICK_SECONDS
from sensorday.jobs.scheduler import Job


def alert_jobs(alerting: Alerting) -> list[Job]:
    return [
        Job("arrivals", TICK_SECONDS, alerting.tick, on_every_replica=True),
        Job("alerts", 1, alerting.evaluation.step, start=alerting.evaluation.start),
        Job("messages", 0.5, alerting.dispatch.step, start=alerting.dispatch.start),
        Job("heartbeat", 1, alerting.heartbeat.step),
    ]
