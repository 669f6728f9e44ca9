"""`make test-gpu`: the checks that need a real GPU. See docs/gpu-tests.md.

They use no pytest and nothing of the controller's, so that they run where only PyTorch is.
"""
