---
dependencies: [provision_facts]
