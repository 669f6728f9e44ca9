---
__experiment_cancel: "{{ lookup('rigbench.lab.option', 'cancel', default='') }}"
__experiment_status: "{{ lookup('rigbench.lab.option', 'status', default='') }}"
__experiment_resume: "{{ lookup('rigbench.lab.option', 'resume', default='') }}"
__experiment_detach: "{{ lookup('rigbench.lab.option', 'detach', default=false) | bool }}"
__experiment_dry_run: "{{ lookup('rigbench.lab.option', 'dry_run', default=false) | bool }}"
__experiment_retry_failed: "{{ lookup('rigbench.lab.option', 'retry_failed', default=false) | bool }}"
__experiment_show_output: >-
  {{ lookup('rigbench.lab.option', 'show_output', default=false) | bool and __experiment_state == 'finished' }}
__experiment_state: >-
  {{ 'cancelled' if __experiment_cancel
     else 'collected' if __experiment_status
     else 'started' if __experiment_detach
     else 'finished' }}
