"""Runs librdkafka's mock cluster with the topics named as arguments.

Prints its address. Then each line of input is a JSON list of [topic, key, value],
answered with a line once the broker has them all.

The mock knows neither TLS nor SASL. With `--guard CERT KEY`, a relay in front of it demands both.
"""

import argparse
import json
import socket
import ssl
import struct
import sys
import threading

from confluent_kafka import Producer

METADATA, HANDSHAKE, VERSIONS, AUTHENTICATE = 3, 17, 18, 36


def receive(reader):
    size = reader.read(4)
    if len(size) < 4:
        raise ConnectionError
    return reader.read(int.from_bytes(size))


def send(line, message):
    line.sendall(len(message).to_bytes(4) + message)


def with_sasl(reply, version):
    """Adds SASL's two requests to the list of those that the broker knows."""
    if reply[4:6] != b"\0\0":
        return reply
    added = [struct.pack(">3h", HANDSHAKE, 0, 1), struct.pack(">3h", AUTHENTICATE, 0, 0)]
    if version >= 3:
        return reply[:6] + bytes([reply[6] + 2]) + b"\0".join(added) + b"\0" + reply[7:]
    return reply[:6] + (int.from_bytes(reply[6:10]) + 2).to_bytes(4) + b"".join(added) + reply[10:]


def relay(client, tls, broker, own_port):
    try:
        with (
            tls.wrap_socket(client, server_side=True) as line,
            socket.create_connection((broker.host, broker.port)) as mock,
        ):
            requests, replies, is_known = line.makefile("rb"), mock.makefile("rb"), False
            while True:
                request = receive(requests)
                kind, version = struct.unpack(">2h", request[:4])
                if kind == HANDSHAKE:
                    reply = request[4:8] + struct.pack(">hih", 0, 1, 5) + b"PLAIN"
                elif kind == AUTHENTICATE:
                    is_known = request.endswith(b"\0plant\0right-secret")
                    reply = request[4:8] + struct.pack(">hhi", 0 if is_known else 58, -1, 0)
                elif kind == VERSIONS or is_known:
                    send(mock, request)
                    reply = receive(replies)
                else:
                    return
                if kind == VERSIONS:
                    reply = with_sasl(reply, version)
                if kind == METADATA:
                    reply = reply.replace(broker.port.to_bytes(4), own_port.to_bytes(4))
                send(line, reply)
    except OSError:
        pass


def guard(broker, cert, key):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]

    def accept():
        while True:
            threading.Thread(
                target=relay, args=(listener.accept()[0], tls, broker, port), daemon=True
            ).start()

    threading.Thread(target=accept, daemon=True).start()
    return port


parser = argparse.ArgumentParser()
parser.add_argument("--guard", nargs=2)
parser.add_argument("topics", nargs="*")
arguments = parser.parse_args()

producer = Producer({"test.mock.num.brokers": 1, "linger.ms": 0, "compression.type": "lz4"})
for topic in arguments.topics:
    # The mock creates a topic when it is asked about it.
    producer.list_topics(topic, timeout=30)
(broker,) = producer.list_topics(timeout=30).brokers.values()
print(
    f"{broker.host}:{guard(broker, *arguments.guard) if arguments.guard else broker.port}",
    flush=True,
)

for line in sys.stdin:
    for topic, key, value in json.loads(line):
        producer.produce(topic, key=key, value=value)
    print(producer.flush(30), flush=True)
