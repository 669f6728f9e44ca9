"""Every use of the Python APIs of Ansible and ansible-runner."""
