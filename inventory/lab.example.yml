---
# A lab. Copy this file, name your hosts, and pass it with -i.
all:
  vars:
    ansible_user: bench
    rigbench_user: bench # Provisioning adds this user to the docker and energy-reading groups.
    data_dir: /srv/data # Any variable is there for a spec to use, as {{ host.data_dir }}.
  children:
    gpu:
      hosts:
        gpu1.example.org:
        gpu2.example.org:
          rigbench_home: /scratch/rigbench # Environments are large; keep them off a small home.
    cpu:
      hosts:
        cpu1.example.org:
          rigbench_env:
            OMP_NUM_THREADS: 32
