---
__provision_facts_platforms: [Debian_12, Debian_13, Ubuntu_22.04, Ubuntu_24.04]
__provision_facts_user: "{{ lookup('rigbench_option', 'user', default='') | default('', true) | string | trim }}"
