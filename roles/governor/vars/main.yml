---
__governor_rivals: "{{ governor_rivals | select('in', provision_host.services) }}"
