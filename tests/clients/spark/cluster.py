"""Masters, agents and Spark applications on loopback, all ended together."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import psutil
import pyspark

PROFFER = os.environ["PROFFER"]
HERE = Path(__file__).parent
SPARK_HOME = Path(pyspark.__file__).parent
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def within(seconds, probe):
    """What `probe` gives once that is true, or None."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        if time.monotonic() > deadline:
            return None
        time.sleep(0.02)
    return found


def wait_for(what, probe):
    found = within(120, probe)
    assert found, f"gave up waiting for {what}"
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Process:
    def __init__(self, command, log, environment):
        self.command, self.log, self.environment = [str(it) for it in command], log, environment
        self.pipe = None
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.child = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.environment
            )

    def kill(self):
        # Spark's driver has its Python program as a child.
        is_spark = self.pipe is not None and self.child.poll() is None
        for child in psutil.Process(self.child.pid).children() if is_spark else []:
            child.kill()
        self.child.kill()
        self.child.wait()

    def say(self, line):
        os.write(self.pipe, f"{line}\n".encode())

    def wait_for(self, text):
        def has_come():
            has_ended = self.child.poll() is not None
            found = text in self.log.read_text(errors="replace")
            assert found or not has_ended, f"no {text!r} in {self.log}"
            return found

        wait_for(f"{text!r} in {self.log}", has_come)


class Cluster:
    """Keeps its directory, with every log, if the case fails."""

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="proffer-spark-"))
        self.processes = []
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("PROFFER_")}
        self.environment |= {
            "MESOS_NATIVE_JAVA_LIBRARY": self.run("libmesos", "--dir", self.directory / "lib"),
            "JAVA_TOOL_OPTIONS": QUICK_JVM,
            "NO_PROXY": "*",
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_DIRS": str(self.directory),
        }
        return self

    def __exit__(self, failure, *_):
        for process in reversed(self.processes):
            process.kill()
        for task in self.in_sandboxes():
            with contextlib.suppress(psutil.NoSuchProcess):
                task.kill()
        if not failure:
            subprocess.run(["rm", "-rf", self.directory], check=False)

    def in_sandboxes(self):
        everything = psutil.process_iter(["cwd", "name"])
        return [
            it for it in everything if Path(it.info["cwd"] or "/").is_relative_to(self.directory)
        ]

    def start(self, name, *command, **variables):
        log = self.directory / f"{name}-{len(self.processes)}.log"
        self.processes.append(Process(command, log, self.environment | variables))
        return self.processes[-1]

    def daemon(self, kind, *flags):
        port = free_port()
        place = ["--port", port, "--work-dir", self.directory / f"{kind}-{port}"]
        daemon = self.start(kind, PROFFER, kind, *place, *flags)
        daemon.address = f"127.0.0.1:{port}"
        daemon.wait_for("listening on")
        return daemon

    def master(self, *flags):
        """The latest is the one that is asked and told."""
        master = self.daemon("master", *flags)
        self.address = self.environment["PROFFER_MASTER"] = master.address
        return master

    def agent(self, resources, master=None):
        flags = ["--resources", resources, "--cgroups-root", "none"]
        return self.daemon("agent", "--master", master or self.address, *flags)

    def run(self, *arguments):
        command = [PROFFER, *map(str, arguments)]
        return subprocess.check_output(command, env=self.environment, text=True).strip()

    def http(self, path, body=None):
        body = body and json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://{self.address}{path}", body, headers)
        with DIRECT.open(request) as response:
            return json.loads(response.read() or "null")

    def tasks(self, state=None):
        tasks = self.http("/tasks?limit=10000")["tasks"]
        return [task for task in tasks if state in (None, task["state"])]

    def spark(self, name, *settings, master=None):
        usual = [
            "ui.enabled=false",
            "executor.memory=512m",
            "executorEnv.SPARK_LOCAL_IP=127.0.0.1",
            f"executorEnv.JAVA_TOOL_OPTIONS={QUICK_JVM}",
        ]
        flags = [flag for it in [*usual, *settings] for flag in ("--conf", f"spark.{it}")]
        flags += ["--name", name, "--master", f"mesos://{master or self.address}"]
        # Spark gives a Python program no standard input.
        pipe = self.directory / f"jobs-{len(self.processes)}"
        os.mkfifo(pipe)
        spark = self.start(
            name, SPARK_HOME / "bin/spark-submit", *flags, HERE / "on_demand.py", pipe
        )
        spark.pipe = os.open(pipe, os.O_RDWR)
        return spark
