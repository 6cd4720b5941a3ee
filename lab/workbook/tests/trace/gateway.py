"""Stage 5's model, written another way: an echo server for the model checks to judge.

It is only as complete as those checks need. --fault plants one departure from the model.
"""

import argparse
import math
import os
import queue
import select
import socket
import threading
import time

parser = argparse.ArgumentParser()
parser.add_argument("port", type=int)
parser.add_argument("--fault")
parser.add_argument("--idle-timeout", default="300s")
args = parser.parse_args()
idle = float(args.idle_timeout.rstrip("ms")) / (1000 if args.idle_timeout.endswith("ms") else 1)

ARMED = select.EPOLLIN | select.EPOLLONESHOT
lent, returned = queue.SimpleQueue(), queue.SimpleQueue()
bell, rope = os.pipe()
clients, deadlines = {}, {}


def work():
    while True:
        fd, client = lent.get()
        try:
            request = client.recv(6)
            if args.fault == "early-rearm":
                time.sleep(0.005)
            client.sendall(request)
        except OSError:
            request = b""
        if not request and args.fault == "worker-closes":
            client.close()
        returned.put((fd, bool(request)))
        os.write(rope, b"!")


def close(fd):
    deadlines.pop(fd, None)
    if fd in clients:
        clients.pop(fd).close()


def timeout():
    if args.fault == "tick":
        return 0.1
    if not deadlines:
        return None
    left = max(0, min(deadlines.values()) - time.monotonic())
    return math.floor(left * 1000) / 1000 if args.fault == "round-down" else left


for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
listener = socket.create_server(("127.0.0.1", args.port))
epoll = select.epoll()
epoll.register(listener, select.EPOLLIN)
epoll.register(bell, select.EPOLLIN)
while True:
    for fd, _ in epoll.poll(timeout()):
        if fd == listener.fileno():
            client, _ = listener.accept()
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            clients[client.fileno()] = client
            deadlines[client.fileno()] = time.monotonic() + idle
            epoll.register(client, ARMED)
        elif fd == bell:
            os.read(bell, 1)
            fd, is_open = returned.get()
            if is_open and fd in clients:
                deadlines[fd] = time.monotonic() + idle
                epoll.modify(fd, ARMED)
            else:
                close(fd)
        elif fd in clients:
            deadlines.pop(fd, None)
            lent.put((fd, clients[fd]))
            if args.fault == "early-rearm":
                epoll.modify(fd, ARMED)
    for fd in [fd for fd, due in deadlines.items() if due <= time.monotonic()]:
        close(fd)
