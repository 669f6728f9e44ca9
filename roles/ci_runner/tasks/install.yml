---
- name: Put the bundle in place
  when: not __ci_runner_found.has_bundle
  block:
    - name: Remove the earlier bundle
      ansible.builtin.file:
        path: "{{ __ci_runner_folder }}/lib"
        state: absent

    - name: Move the tested bundle into place
      ansible.builtin.command: mv -T {{ __ci_runner_staging }}/lib {{ __ci_runner_folder }}/lib
      changed_when: true

- name: Write the unit, and GitHub's job-started hook
  ansible.builtin.template:
    src: "{{ item.value }}"
    dest: "{{ item.key }}"
    mode: "0644"
  loop: "{{ __ci_runner_templates | dict2items }}"
  register: __ci_runner_written

# Only then, because a reload can take the GPUs from running containers.
- name: Reload systemd if the unit changed, now or in a run that was cut short
  ansible.builtin.systemd_service:
    daemon_reload: true
  when: __ci_runner_written.results[0] is changed or __ci_runner_found.needs_reload

- name: Install the download
  when: __ci_runner_plan.release is not none and not ansible_check_mode
  block:
    - name: Forget the earlier version, in case this is cut short
      ansible.builtin.copy:
        content: "{{ {'registration': __ci_runner_found.registration} | to_json }}"
        dest: "{{ __ci_runner_folder }}/installed.json"
        mode: "0644"
      diff: false
      when: __ci_runner_found.release | length > 0

    # In the home, because it updates itself; so not by unarchive, which would write there as root.
    # After a self-update bin and externals are links. Either way nothing of them may stay.
    - name: Unpack GitHub's runner, as its account
      ansible.builtin.command:
        argv: "{{ __ci_runner_as_user + ['sh', '-ec', __ci_runner_unpack] }}"
        chdir: "{{ __ci_runner_home }}"
      vars:
        __ci_runner_unpack: |
          rm -rf runner/bin runner/externals
          mkdir -p runner
          tar -xzf {{ __ci_runner_staging }}/download -C runner
      changed_when: true
      when: ci_runner_vendor == 'github'

    - name: Install GitLab's runner
      ansible.builtin.copy:
        src: "{{ __ci_runner_staging }}/download"
        dest: "{{ __ci_runner_folder }}/gitlab-runner"
        remote_src: true
        mode: "0755"
      when: ci_runner_vendor == 'gitlab'

    - name: Note the version
      ansible.builtin.copy:
        content: "{{ {'registration': __ci_runner_found.registration, 'release': __ci_runner_plan.release} | to_json }}"
        dest: "{{ __ci_runner_folder }}/installed.json"
        mode: "0644"
      diff: false

- name: Register the runner
  rigbench.lab.ci_runner:
    step: register
    vendor: "{{ ci_runner_vendor }}"
    settings: "{{ __ci_runner_settings }}"
    found: "{{ __ci_runner_found }}"
  when: __ci_runner_plan.register
