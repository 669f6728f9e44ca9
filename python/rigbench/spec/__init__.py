"""From a spec to a plan.

yaml_file reads the file into nodes, and outline finds the workloads in them. model declares each
key, and fields renders a key's templates and checks the result. matrix expands the cases, needs
links them, and experiment calls these in order.
"""
