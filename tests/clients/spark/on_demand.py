"""Runs one job for each line of a pipe, which gives the tasks and the seconds that each takes."""

import sys
import time

from pyspark import SparkContext

context = SparkContext()
print("ready", flush=True)
with open(sys.argv[1]) as pipe:
    for number, line in enumerate(iter(pipe.readline, "stop\n"), 1):
        tasks, seconds = line.split()
        numbers = context.parallelize(range(int(tasks)), int(tasks))
        total = numbers.map(lambda n, pause=float(seconds): time.sleep(pause) or n).sum()
        print(f"job {number} gave {total}", flush=True)
context.stop()
