"""GPUs: their identity, state, selection and tuning."""
