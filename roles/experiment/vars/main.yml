---
__experiment_cancel: "{{ lookup('rigbench_option', 'cancel', default='') }}"
__experiment_status: "{{ lookup('rigbench_option', 'status', default='') }}"
__experiment_resume: "{{ lookup('rigbench_option', 'resume', default='') }}"
__experiment_detach: "{{ lookup('rigbench_option', 'detach', default=false) | bool }}"
__experiment_dry_run: "{{ lookup('rigbench_option', 'dry_run', default=false) | bool }}"
__experiment_retry_failed: "{{ lookup('rigbench_option', 'retry_failed', default=false) | bool }}"
__experiment_state: >-
  {{ 'cancelled' if __experiment_cancel
     else 'collected' if __experiment_status
     else 'started' if __experiment_detach
     else 'finished' }}
