"""Follows the leading master with the stock pymesos driver, until it is killed.

usage: pymesos_follower.py zk://HOSTS/PATH

Launches one long task, declines every later offer, and prints what each master sends.
"""

import getpass
import sys

from pymesos import MesosSchedulerDriver, Scheduler

FILTERS = {"refuse_seconds": 0.1}


class Follower(Scheduler):
    def __init__(self):
        self.port = None
        self.launched = False

    def registered(self, driver, framework_id, master_info):
        self.port = master_info["port"]

    def reregistered(self, driver, master_info):
        self.port = master_info["port"]

    def resourceOffers(self, driver, offers):
        for offer in offers:
            print(f"offer from {self.port}", flush=True)
            if self.launched:
                driver.declineOffer(offer["id"], FILTERS)
                continue
            self.launched = True
            task = {
                "name": "long",
                "task_id": {"value": "long"},
                "agent_id": offer["agent_id"],
                "resources": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}}],
                "command": {"value": "sleep 600"},
            }
            driver.launchTasks(offer["id"], [task], FILTERS)

    def statusUpdate(self, driver, status):
        print(status["state"], flush=True)


if __name__ == "__main__":
    info = {"user": getpass.getuser(), "name": "follower", "failover_timeout": 600}
    MesosSchedulerDriver(Follower(), info, sys.argv[1]).run()
