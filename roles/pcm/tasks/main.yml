---
- name: Skip a CPU for which there is no PCM
  provision_outcome:
    state: skipped
    detail: PCM runs only on x86 CPUs
  when: provision_host.architecture != 'amd64'

- name: Set up PCM
  when: provision_host.architecture == 'amd64'
  block:
    - name: Install the distribution's PCM
      provision_packages:
        names: [pcm]
      when: pcm_source == 'distribution'

    - name: Build PCM from source
      ansible.builtin.include_tasks: build.yml
      when: pcm_source == 'git'

    - name: Prove that PCM gives a sample
      provision_proof:
        of: pcm
