"""Runs librdkafka's mock cluster with the topics named as arguments.

Prints its address. Then each line of input is a JSON list of [topic, key, value],
answered with a line once the broker has them all.
"""

import json
import sys

from confluent_kafka import Producer

producer = Producer({"test.mock.num.brokers": 1, "linger.ms": 0, "compression.type": "lz4"})
for topic in sys.argv[1:]:
    # The mock creates a topic when it is asked about it.
    producer.list_topics(topic, timeout=30)
(broker,) = producer.list_topics(timeout=30).brokers.values()
print(f"{broker.host}:{broker.port}", flush=True)

for line in sys.stdin:
    for topic, key, value in json.loads(line):
        producer.produce(topic, key=key, value=value)
    print(producer.flush(30), flush=True)
