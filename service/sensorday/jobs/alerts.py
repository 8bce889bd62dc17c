"""The jobs of alerting. Every replica logs its arrivals, and the one with the lease does the rest."""

from sensorday.app.alerts.alerting import Alerting
from sensorday.app.arrival_recorder import TICK_SECONDS
from sensorday.jobs.scheduler import Job


def alert_jobs(alerting: Alerting) -> list[Job]:
    evaluation = Job("alerts", 1, alerting.evaluation.step, start=alerting.evaluation.start)
    alerting.recorder.on_urgent = evaluation.wake.set
    return [
        Job("arrivals", TICK_SECONDS, alerting.recorder.tick, on_every_replica=True),
        evaluation,
        Job("messages", 0.5, alerting.dispatch.step, start=alerting.dispatch.start),
        Job("heartbeat", 1, alerting.heartbeat.step),
    ]
