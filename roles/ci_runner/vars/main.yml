---
__ci_runner_user: rigbench-{{ ci_runner_vendor }}
__ci_runner_name: rigbench-{{ ci_runner_vendor }}-runner
__ci_runner_unit: "{{ __ci_runner_name }}.service"
__ci_runner_unit_file: /etc/systemd/system/{{ __ci_runner_unit }}
__ci_runner_folder: /opt/{{ __ci_runner_name }}
__ci_runner_staging: "{{ __ci_runner_folder }}/staging"
__ci_runner_status_folder: /run/{{ __ci_runner_name }}

# Jobs can put links anywhere in the home, so root touches nothing inside it. become_user would
# need sudo, and setfacl too without pipelining. setsid keeps the user from our terminal.
__ci_runner_home: /var/lib/{{ __ci_runner_user }}
__ci_runner_as_user: [setsid, --wait, /sbin/runuser, --user, "{{ __ci_runner_user }}", --]

# Python code that runs a module from the folder given first, whatever a job left in the home.
__ci_runner_launcher: >-
  import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module(sys.argv.pop(1), None, '__main__')

# The templates that the vendor's runner needs, by their place on the host.
__ci_runner_templates: >-
  {{ {__ci_runner_unit_file: ci_runner_vendor ~ '.service.j2'}
     | combine({__ci_runner_folder ~ '/job-started.sh': 'job-started.sh.j2'} if ci_runner_vendor == 'github' else {}) }}

__ci_runner_settings: "{{ __ci_runner_checked.settings }}"
__ci_runner_found: "{{ __ci_runner_inspection.found }}"
