from tests.support.meters import new_sources  # noqa: F401
