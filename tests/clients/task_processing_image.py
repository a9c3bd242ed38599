"""Runs one task from an image under each containerizer of Yelp's task-processing.

Usage: task_processing_image.py MASTER IMAGE
"""

import os
import sys

from task_processing.runners.sync import Sync
from task_processing.task_processor import TaskProcessor


def main() -> None:
    master, image = sys.argv[1:]
    processor = TaskProcessor()
    processor.load_plugin(provider_module="task_processing.plugins.mesos")
    executor = processor.executor_from_config(
        provider="mesos_task",
        provider_config={"mesos_address": master, "role": "*", "secret": None},
    )
    runner = Sync(executor)
    for containerizer in ["DOCKER", "MESOS"]:
        task = executor.TASK_CONFIG_INTERFACE(
            image=image, cmd="test -e /greeting", containerizer=containerizer
        )
        print(containerizer, runner.run(task).platform_type, flush=True)
    # Its threads would take a further ten seconds to notice a stop.
    os._exit(0)


main()
