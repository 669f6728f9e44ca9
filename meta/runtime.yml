---
requires_ansible: ">=2.19.0"

# These modules run from rigbench's bundle, which an action plugin ships for them.
plugin_routing:
  modules:
    apt_source: {action_plugin: rigbench.lab.bundle_for_apt}
    ci_runner_host: {action_plugin: rigbench.lab.bundle}
    clean: {action_plugin: rigbench.lab.bundle}
    cpu_governor: {action_plugin: rigbench.lab.bundle}
    docker_daemon_json: {action_plugin: rigbench.lab.bundle}
    gpu_settings: {action_plugin: rigbench.lab.bundle}
    nvidia_driver_load: {action_plugin: rigbench.lab.bundle}
    nvidia_driver_plan: {action_plugin: rigbench.lab.bundle_for_apt}
    provision_facts: {action_plugin: rigbench.lab.bundle}
    provision_proof: {action_plugin: rigbench.lab.bundle}
