"""Runs librdkafka's mock cluster with the topics named as arguments.

Prints its address. Then each line of input is a JSON list of [topic, key, value, headers],
answered with a line once the broker has them all.

The mock knows neither TLS nor SASL. With `--guard CERT KEY`, a relay in front of it demands both.
With `--zstd`, a relay refuses each fetch, as Kafka does to an old client of a topic set to zstd.
"""

import argparse
import json
import socket
import ssl
import struct
import sys
import threading
from io import BufferedReader

from confluent_kafka import Producer

FETCH, METADATA, HANDSHAKE, VERSIONS, AUTHENTICATE = 1, 3, 17, 18, 36
UNSUPPORTED_COMPRESSION_TYPE = 76


def receive(reader: BufferedReader) -> bytes:
    size = reader.read(4)
    if len(size) < 4:
        raise ConnectionError
    return reader.read(int.from_bytes(size))


def send(line: socket.socket, message: bytes) -> None:
    line.sendall(len(message).to_bytes(4) + message)


def with_sasl(reply: bytes, version: int) -> bytes:
    """Adds SASL's two requests to the list of those that the broker knows."""
    if reply[4:6] != b"\0\0":
        return reply
    added = [struct.pack(">3h", HANDSHAKE, 0, 1), struct.pack(">3h", AUTHENTICATE, 0, 0)]
    if version >= 3:
        return reply[:6] + bytes([reply[6] + 2]) + b"\0".join(added) + b"\0" + reply[7:]
    return reply[:6] + (int.from_bytes(reply[6:10]) + 2).to_bytes(4) + b"".join(added) + reply[10:]


def refused(reply: bytes) -> bytes:
    """Sets the error of the one partition in a reply to version 4 of Fetch."""
    at = 14 + int.from_bytes(reply[12:14]) + 8
    return reply[:at] + UNSUPPORTED_COMPRESSION_TYPE.to_bytes(2) + reply[at + 2 :]


def relay(
    client: socket.socket, tls: ssl.SSLContext | None, broker_port: int, own_port: int
) -> None:
    try:
        with (
            tls.wrap_socket(client, server_side=True) if tls else client as line,
            socket.create_connection(("127.0.0.1", broker_port)) as mock,
        ):
            requests, replies, is_known = line.makefile("rb"), mock.makefile("rb"), not tls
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
                if kind == FETCH and arguments.zstd:
                    reply = refused(reply)
                if kind == METADATA:
                    reply = reply.replace(broker_port.to_bytes(4), own_port.to_bytes(4))
                send(line, reply)
    except OSError:
        pass


def start_relay(broker_port: int) -> int:
    tls = None
    if arguments.guard:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*arguments.guard)
    listener = socket.create_server(("127.0.0.1", 0))
    port: int = listener.getsockname()[1]

    def accept() -> None:
        while True:
            threading.Thread(
                target=relay, args=(listener.accept()[0], tls, broker_port, port), daemon=True
            ).start()

    threading.Thread(target=accept, daemon=True).start()
    return port


parser = argparse.ArgumentParser()
parser.add_argument("--guard", nargs=2)
parser.add_argument("--zstd", action="store_true")
parser.add_argument("topics", nargs="*")
arguments = parser.parse_args()

producer = Producer({"test.mock.num.brokers": 1, "linger.ms": 0, "compression.type": "lz4"})
for topic in arguments.topics:
    # The mock creates a topic when it is asked about it.
    producer.list_topics(topic, timeout=30)
(broker,) = producer.list_topics(timeout=30).brokers.values()
print(
    f"{broker.host}:{start_relay(broker.port) if arguments.guard or arguments.zstd else broker.port}",
    flush=True,
)

for line in sys.stdin:
    for topic, key, value, headers in json.loads(line):
        producer.produce(topic, key=key, value=value, headers=headers)
    print(producer.flush(30), flush=True)
