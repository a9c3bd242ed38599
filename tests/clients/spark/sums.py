"""Adds up numbers by their remainder, with a shuffle, and says in which sandboxes that ran."""

import os
from operator import add

from pyspark import SparkContext

context = SparkContext(appName="sums")
numbers = context.parallelize(range(1000), 4)
print("sums", sorted(numbers.map(lambda n: (n % 3, n)).reduceByKey(add).collect()))
print("sandboxes", len(set(numbers.map(lambda _: os.getcwd()).collect())))
context.stop()
