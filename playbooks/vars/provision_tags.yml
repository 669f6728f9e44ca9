---
# Which roles the command line's --tags and --skip-tags choose.

__provision_order: [msr, governor, sysstat, pcm, docker, nvidia_driver, nvidia_runtime]
__provision_roles_by_tag:
  provision: "{{ __provision_order }}"
  nvidia: [nvidia_driver, nvidia_runtime]
  msr: [msr]
  governor: [governor]
  sysstat: [sysstat]
  pcm: [pcm]
  docker: [docker]
  nvidia_driver: [nvidia_driver]
  nvidia_runtime: [nvidia_runtime]

# One task runs all the roles, so it must not carry a tag that skips only some of them.
__provision_tags: "{{ __provision_roles_by_tag | reject('in', ansible_skip_tags | default([])) | list }}"

__provision_is_local: "{{ ansible_connection | default('ssh') | split('.') | last == 'local' }}"
__provision_asked: >-
  {{ ansible_run_tags | list + (['provision'] if 'all' in ansible_run_tags and not __provision_is_local else []) }}
__provision_wanted: >-
  {{ __provision_asked | select('in', __provision_roles_by_tag)
     | map('extract', __provision_roles_by_tag) | flatten }}
__provision_unwanted: >-
  {{ ansible_skip_tags | select('in', __provision_roles_by_tag)
     | map('extract', __provision_roles_by_tag) | flatten }}
__provision_chosen: >-
  {{ __provision_order | select('in', __provision_wanted) | reject('in', __provision_unwanted) | list }}
