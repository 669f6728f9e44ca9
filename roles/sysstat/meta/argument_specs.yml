---
argument_specs:
  main:
    short_description: Install sysstat's programs, without turning on its periodic collection
    options: {}
