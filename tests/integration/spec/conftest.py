from tests.unit.spec.conftest import cases, one_workload, plan, refusal, write  # noqa: F401
