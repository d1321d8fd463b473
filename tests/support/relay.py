"""An Ethernet switch that holds every frame back, for kernels that have no netem: `relay.py PORTS SECONDS`.

It makes the TAP devices port0, port1 and so on, prints a line, and works until its standard input closes. The last
byte of a frame's destination is its port's number plus one. It drops any other frame, so there is no ARP.
"""

import collections
import contextlib
import fcntl
import os
import select
import struct
import sys
import time

# From linux/if_tun.h.
TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
IFF_TAP, IFF_NO_PI, IFF_VNET_HDR = 0x2, 0x1000, 0x4000
TUN_F_CSUM = 0x1

HEADER = 10  # Before each frame is a virtio_net_hdr, which tells the receiver that there is no checksum to check.
LAST_OF_DESTINATION = HEADER + 5
LARGEST_READ = HEADER + 65536


def make_port(name: str) -> int:
    port = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(port, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI | IFF_VNET_HDR))
    fcntl.ioctl(port, TUNSETOFFLOAD, TUN_F_CSUM)
    return port


def relay(ports: list[int], delay: float) -> None:
    # All frames wait equally long, so the oldest is always the next to go.
    held: collections.deque[tuple[float, int, bytes]] = collections.deque()
    lifeline = sys.stdin.fileno()
    while True:
        patience = max(0, held[0][0] - time.monotonic()) if held else None
        for source in select.select([lifeline, *ports], [], [], patience)[0]:
            if source == lifeline:
                return
            frame = os.read(source, LARGEST_READ)
            if 1 <= (number := frame[LAST_OF_DESTINATION]) <= len(ports):
                held.append((time.monotonic() + delay, ports[number - 1], frame))
        while held and held[0][0] <= time.monotonic():
            _, port, frame = held.popleft()
            with contextlib.suppress(OSError):  # A link that is down loses its frames.
                os.write(port, frame)


if __name__ == "__main__":
    # Ranks spin while they wait. At their priority, the relay would be late by a time slice.
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    ports = [make_port(f"port{index}") for index in range(int(sys.argv[1]))]
    print(flush=True)
    relay(ports, float(sys.argv[2]))
