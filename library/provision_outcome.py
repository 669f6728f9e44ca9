DOCUMENTATION = """
module: provision_outcome
short_description: Note a role's row in the closing table
description: [Internal to rigbench's roles. Runs on the controller, as an action plugin.]
options:
  state: {description: How it ended., type: str, required: true, choices: [ready, skipped, failed]}
  detail: {description: The proof or reason. By default the failure just rescued., type: str}
  role: {description: By default the role that holds this task., type: str}
"""
