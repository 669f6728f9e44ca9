---
provision_report: true
provision_required: true
