---
__msr_user: "{{ __provision_facts_user or provision_host.login }}"
