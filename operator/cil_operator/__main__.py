"""`python -m cil_operator`."""

import prometheus_client

from cil_operator.controller import Controller
from cil_operator.handlers import watch
from cil_operator.settings import Settings
from cil_runtime.reporting.logs import configure_logging


def main() -> None:
    settings = Settings.from_env()
    configure_logging(as_json=True, level=settings.log_level)
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    controller = Controller(settings)
    controller.start()
    prometheus_client.start_http_server(
        settings.metrics_port, settings.listen_address, controller.metrics.registry
    )
    watch(controller, settings)


if __name__ == "__main__":
    main()
