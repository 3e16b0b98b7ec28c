"""One BitTorrent peer, by libtorrent. It prints a line once it has the whole file, and seeds until its input ends.

    torrent.py TORRENT FOLDER OWN_ADDRESS PEER_ADDRESS...
"""

import sys
import time

import libtorrent

PORT = 6881
torrent, folder, own, *others = sys.argv[1:]
settings = libtorrent.high_performance_seed() | {
    "listen_interfaces": f"{own}:{PORT}", "enable_dht": False, "enable_lsd": False, "enable_upnp": False, "enable_natpmp": False,
    "enable_outgoing_utp": False, "enable_incoming_utp": False, "min_reconnect_time": 1}
session = libtorrent.session(settings)
handle = session.add_torrent({"ti": libtorrent.torrent_info(torrent), "save_path": folder})
while handle.status().state not in (libtorrent.torrent_status.downloading, libtorrent.torrent_status.seeding) or handle.status().paused:
    time.sleep(0.05)
print("ready", flush=True)
sys.stdin.readline()
for other in others:
    handle.connect_peer((other, PORT))
while not handle.status().is_seeding:
    time.sleep(0.05)
print("done", flush=True)
sys.stdin.read()
