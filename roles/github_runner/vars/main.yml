---
# .NET needs ICU, whose package is named after its version.
__github_runner_icu:
  Debian_12: libicu72
  Debian_13: libicu76
  Ubuntu_22.04: libicu70
  Ubuntu_24.04: libicu74
