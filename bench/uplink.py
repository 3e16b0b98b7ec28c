"""How evenly two users on different members share cluster.origin_bytes_per_second_max, on `tcp`."""

from support.cluster import Cluster
from support.files import MIB
from support.uplink import limit_config, race_for_the_uplink

from .common import show

RATE = 32 * MIB

with Cluster(limit_config(RATE)) as cluster:
    seconds, striped, tunnelled = race_for_the_uplink(cluster.start_here(3), 64 * MIB, 384 * MIB)
show("shares of the limit", {"in stripes": striped, "through a tunnel": tunnelled, "together": striped + tunnelled}, 1 / seconds / RATE)
