"""Runs three tasks through mesoshttp, and prints the state that each ends in.

usage: mesoshttp_tasks.py HOST:PORT

mesoshttp reads its stream by lines, so it sees an event only once the next one begins.
"""

import getpass
import sys

from mesoshttp.client import MesosClient

COMMANDS = {"first": "true", "second": "exit 1", "third": "true"}
LIVE = {"TASK_STAGING", "TASK_STARTING", "TASK_RUNNING"}
NEEDS = {"cpus": 1, "mem": 64}
NO_FILTER = {"filters": {"refuse_seconds": 0}}

client = MesosClient([f"http://{sys.argv[1]}"], frameworkUser=getpass.getuser(), max_reconnect=1)
waiting, ended = list(COMMANDS), set()


def fits(offer):
    resources = offer.get_offer()["resources"]
    held = {it["name"]: it["scalar"]["value"] for it in resources if it["type"] == "SCALAR"}
    return all(held.get(name, 0) >= amount for name, amount in NEEDS.items())


def on_offers(offers):
    for offer in offers:
        if not waiting or not fits(offer):
            offer.decline(NO_FILTER)
            continue
        name = waiting.pop(0)
        task = {
            "name": name,
            "task_id": {"value": name},
            "agent_id": offer.get_offer()["agent_id"],
            "resources": [
                {"name": resource, "type": "SCALAR", "scalar": {"value": amount}}
                for resource, amount in NEEDS.items()
            ],
            "command": {"value": COMMANDS[name]},
        }
        offer.accept([task], NO_FILTER)


def on_update(update):
    name, state = update["status"]["task_id"]["value"], update["status"]["state"]
    if state not in LIVE and name not in ended:
        print(name, state, flush=True)
        ended.add(name)
        if len(ended) == len(COMMANDS):
            client.get_driver().tearDown()
            client.tearDown()


client.on(MesosClient.OFFERS, on_offers)
client.on(MesosClient.UPDATE, on_update)
client.register()
sys.exit(0 if len(ended) == len(COMMANDS) else 1)
