---
argument_specs:
  main:
    short_description: Register provision_host, and refuse a system that the roles do not know
    description: Every role depends on this one, so that each also works alone in any playbook.
    options: {}
