"""Real Spark and Flink through starvation and failures. Run it with scripts/check-spark."""

import json
import re
import sys
import time
import zipfile

from cluster import HERE, QUICK_JVM, SPARK_HOME, Cluster, free_port, wait_for, within

COARSE, FINE = "mesos.coarse=true", "mesos.coarse=false"

# After a lost launch, fine-grained Spark forgets its executor, and waits for room for another.
ROOMY = "cpus:4;mem:2048"

# A job that has no offer after this many seconds counts as starved.
STARVED = 45

# What `starvation` sets up, for the simulator. Its last job is the one that is timed.
SCENARIO = """
version = 1
cluster = "1x cpus:16;mem:16384"

[[framework]]
name = "big"
model = "spark-fine"
executor = "cpus:1;mem:2048"
jobs = [
    {{ resources = "cpus:1", run = "1s" }},
    {{ resources = "cpus:1", run = "1s", after = "60s..70s" }},
]

[[framework]]
name = "small"
model = "spark-coarse"
copies = {idle}
arrives = "5s"
apart = "1s..3s"
executor = "cpus:1;mem:896"
max_cpus = 1
refuse_at_limit = "5s"
jobs = [{{ resources = "cpus:1", run = "10m" }}]
"""


def starvation(cluster):
    """SPARK-13001: idle applications at their core limit pass every offer among themselves."""
    cluster.master()
    cluster.agent("cpus:16;mem:16384")
    big = cluster.spark("big", FINE, "mesos.executor.memoryOverhead=1536")
    # This leaves it an executor, and so a higher share than any small application has.
    big.say("1 0")
    big.wait_for("job 1 gave")
    jobs = 1

    def wait(patience):
        nonlocal jobs
        before, start = len(cluster.tasks()), time.monotonic()
        big.say("1 0")
        jobs += 1
        is_launched = within(patience, lambda: len(cluster.tasks()) > before)
        return time.monotonic() - start if is_launched else None

    def waits():
        found = []
        for pause in (0.3, 2.1, 0.9, 3.7, 1.5):
            big.wait_for(f"job {jobs} gave")
            # Each job comes at another point of the cycle of refusals.
            time.sleep(pause)
            found.append(wait(STARVED))
        return f"{sum(found) / len(found):.2f} s (at most {max(found):.2f})"

    def report(idle, policy, real):
        scenario = cluster.directory / "starvation.toml"
        scenario.write_text(SCENARIO.format(idle=idle))
        flags = ["--workload", scenario, "--seeds", 20, "--json"]
        policies = json.loads(cluster.run("compare", "drf", "backoff", *flags))["policies"]
        frameworks = next(it for it in policies if it["name"] == policy)["frameworks"]
        metrics = next(it for it in frameworks if it["name"] == "big")["metrics"]
        predicted = metrics["wait_max_seconds"]["mean"]
        print(f"  {idle} idle, {policy}: waited {real}; the model predicts {predicted:.2f} s")

    def add_idle(count, in_all):
        for _ in range(count):
            cluster.spark("small", "cores.max=1", "mesos.rejectOfferDurationForReachedMaxCores=5s")
        wait_for("their executors", lambda: len(cluster.tasks("TASK_RUNNING")) == in_all)
        for small in cluster.processes[-count:]:
            small.wait_for("Registered executor")

    add_idle(3, in_all=3)
    report(3, "drf", waits())
    add_idle(4, in_all=7)
    assert wait(STARVED) is None, "it should starve"
    assert "outranked by small" in cluster.run("explain", "big")
    report(7, "drf", f"over {STARVED} s")
    before, start = len(cluster.tasks()), time.monotonic()
    cluster.run("policy", "activate", "backoff")
    wait_for("the cure", lambda: len(cluster.tasks()) > before)
    print(f"  the starved job began {time.monotonic() - start:.2f} s after the swap was asked for")
    report(7, "backoff", waits())


def shared_volume(cluster):
    """MESOS-4431: Spark cannot ask for a shared volume, so it is offered none."""
    with zipfile.ZipFile(next((SPARK_HOME / "jars").glob("spark-mesos_*.jar"))) as jar:
        code = b"".join(map(jar.read, jar.namelist()))
    assert b"GPU_RESOURCES" in code, "this should be where Spark names its capabilities"
    assert not re.search(b"SHARED_RESOURCES|DiskInfo", code)
    print("  Spark's Mesos backend names neither SHARED_RESOURCES nor DiskInfo")


def outlives(cluster, harm, mode, master=None):
    """Does some harm in the middle of a job, which must still give its answer, as must the next."""
    spark = cluster.spark("survivor", mode, master=master)
    spark.say("12 2")
    spark.wait_for("Finished task")
    harm()
    spark.wait_for("job 1 gave 66")
    spark.say("4 0")
    spark.wait_for("job 2 gave 6")
    spark.say("stop")
    assert spark.child.wait() == 0
    wait_for("its teardown", lambda: not cluster.http("/frameworks")["frameworks"])
    print(f"  {mode}: right answers")


def master_killed(cluster):
    """The master is killed with SIGKILL, and started again."""
    master = cluster.master()
    cluster.agent(ROOMY)
    for mode in (COARSE, FINE):
        outlives(cluster, lambda: (master.kill(), master.start()), mode)


def failover(cluster):
    """The leader is killed, and another is elected through ZooKeeper."""
    port, settings = free_port(), cluster.directory / "zoo.cfg"
    settings.write_text(
        f"clientPortAddress=127.0.0.1\nclientPort={port}\ndataDir={cluster.directory}/zoo\n"
        "tickTime=500\nadmin.enableServer=false\n"
    )
    server = ["/usr/share/java/zookeeper.jar", "org.apache.zookeeper.server.ZooKeeperServerMain"]
    cluster.start("zookeeper", "java", "-cp", *server, settings)
    url = f"zk://127.0.0.1:{port}/proffer"
    flags = ["--zk", url, "--zk-session-timeout", "10s"]
    leader = cluster.master(*flags)
    cluster.agent(ROOMY, master=url).wait_for("registered")
    for mode in (COARSE, FINE):
        successor = cluster.master(*flags)
        outlives(cluster, leader.kill, mode, master=url)
        leader = successor


def executor_lost(cluster):
    """The executor's JVM is killed with SIGKILL."""
    cluster.master()
    cluster.agent(ROOMY)

    def harm():
        jvms = [it for it in cluster.in_sandboxes() if it.info["name"] == "java"]
        assert jvms
        for jvm in jvms:
            jvm.kill()

    for mode in (COARSE, FINE):
        outlives(cluster, harm, mode)


def flink(cluster):
    """A session cluster of Flink 1.13, which acknowledges each update itself, runs a job."""
    cluster.master()
    cluster.agent("cpus:2;mem:2048")
    libraries = (HERE / "../../../target/flink/pyflink/lib").resolve()
    home, port = cluster.directory / "flink", free_port()
    for name in ("bin", "conf"):
        (home / name).mkdir(parents=True)
    packages = ["java.lang", "java.util", "java.net", "java.nio", "sun.nio.ch", "sun.net.util"]
    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in packages]
    hadoop = ":".join(map(str, (SPARK_HOME / "jars").glob("hadoop-client-*.jar")))
    entry = "org.apache.flink.mesos.entrypoint"
    (home / "bin/mesos-taskmanager.sh").write_text(
        f"#!/bin/sh\nFLINK_CONF_DIR=conf exec java {QUICK_JVM} {' '.join(opens)} "
        f'-cp "lib/*:{hadoop}" {entry}.MesosTaskExecutorRunner "$@"\n'
    )
    (home / "bin/mesos-taskmanager.sh").chmod(0o755)
    hosts = ["jobmanager.rpc.address", "jobmanager.bind-host", "rest.address", "rest.bind-address"]
    settings = dict.fromkeys([*hosts, "taskmanager.host", "taskmanager.bind-host"], "127.0.0.1") | {
        "mesos.master": cluster.address,
        "rest.port": port,
        "jobmanager.rpc.port": free_port(),
        "jobmanager.memory.process.size": "1g",
        "taskmanager.memory.process.size": "1g",
        "io.tmp.dirs": cluster.directory,
    }
    (home / "conf/flink-conf.yaml").write_text("".join(f"{k}: {v}\n" for k, v in settings.items()))
    java = ["java", *opens, "-cp", f"{libraries}/*:{hadoop}"]
    cluster.start(
        "flink",
        *java,
        f"{entry}.MesosSessionClusterEntrypoint",
        FLINK_BIN_DIR=str(home / "bin"),
        FLINK_CONF_DIR=str(home / "conf"),
        FLINK_LIB_DIR=str(libraries),
    )
    wait_for("Flink", lambda: cluster.http("/frameworks")["frameworks"])
    cluster.start("job", *java, HERE / "FlinkSum.java", port).wait_for("sum 500500")
    # An agent sends no update until the one before has been acknowledged.
    [task] = cluster.tasks()
    assert [it["state"] for it in task["statuses"]] == ["TASK_STARTING", "TASK_RUNNING"], task
    print("  right answer")


CASES = [starvation, shared_volume, master_killed, failover, executor_lost, flink]

if __name__ == "__main__":
    by_name = {case.__name__: case for case in CASES}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"there is no case {unknown.pop()}: choose among {', '.join(by_name)}")
    sys.stdout.reconfigure(line_buffering=True)
    for name in sys.argv[1:] or by_name:
        print(f"{name}: {by_name[name].__doc__}")
        with Cluster() as cluster:
            by_name[name](cluster)
