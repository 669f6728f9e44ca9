from tests.support.programs import program  # noqa: F401
