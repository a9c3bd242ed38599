"""A Toil workflow of dependent jobs: one splits, three square, and one sums.

usage: toil_workflow.py JOB_STORE --batchSystem mesos --mesosEndpoint HOST:PORT
"""

from toil.common import Toil
from toil.job import Job
from toil.realtimeLogger import RealtimeLogger

NEEDS = {"cores": 0.5, "memory": "128M", "disk": "8M"}


def split(job, numbers):
    squares = [job.addChildFn(square, number, **NEEDS).rv() for number in numbers]
    return job.addFollowOnFn(total, squares, **NEEDS).rv()


def square(number):
    return number * number


def total(squares):
    return sum(squares)


if __name__ == "__main__":
    options = Job.Runner.getDefaultArgumentParser().parse_args()
    # Whatever its flags say, Toil opens a log server on every interface and looks for the
    # machine's outward address. An outer logger with no level keeps it on loopback.
    # Toil's own logger then starts nothing, and its end also ends this one.
    RealtimeLogger(None, level="").__enter__()
    with Toil(options) as toil:
        print("total", toil.start(Job.wrapJobFn(split, [2, 3, 4], **NEEDS)))
