---
__pcm_folder: /usr/local/src/rigbench-pcm-{{ pcm_git_version | string | regex_replace('[^\\w.-]', '_') }}
