import os

from rigbench.linux import process_tree


def test_a_child_is_found_although_its_id_was_seen_before_it_was_listed(monkeypatch):
    read_bytes, root, listed = process_tree.read_bytes, os.getppid(), []

    def quiet_host(path):
        return b"0.00 0.00 0.00 1/100 4242" if path == "/proc/loadavg" else read_bytes(path)

    monkeypatch.setattr(process_tree, "read_bytes", quiet_host)
    monkeypatch.setattr(process_tree, "with_descendants", lambda _, without: [root, *listed])
    tree = process_tree.ProcessTree(root, with_root=False)
    listed.append(os.getpid())
    assert tree.pids() == {os.getpid()}


def test_descendants_are_found_where_the_kernel_lists_no_children(monkeypatch):
    monkeypatch.setattr(os.path, "exists", lambda path: False)
    root, *others = process_tree.with_descendants(os.getppid())
    assert (root, os.getpid() in others) == (os.getppid(), True)
