import os

from rigbench.linux import process_tree


def test_a_child_is_found_although_its_id_was_seen_before_it_was_listed(monkeypatch):
    read_bytes, root, listed = process_tree.read_bytes, os.getppid(), []

    def quiet_host(path):
        return b"0.00 0.00 0.00 1/100 4242" if path == "/proc/loadavg" else read_bytes(path)

    monkeypatch.setattr(process_tree, "read_bytes", quiet_host)
    monkeypatch.setattr(process_tree, "_descendants", lambda _: [root, *listed])
    tree = process_tree.ProcessTree(root, with_root=False)
    listed.append(os.getpid())
    assert tree.pids() == {os.getpid()}
