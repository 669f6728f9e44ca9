---
- name: Stop short of a second engine beside the snap
  ansible.builtin.fail:
    msg: Docker is installed as a snap, which cannot reach most folders; run `snap remove docker`
  when: "'snap.docker.dockerd' in provision_host.services"

- name: Stop short of removing packages that others may use
  ansible.builtin.fail:
    msg: >-
      the {{ __docker_source }}'s Docker conflicts with {{ __docker_in_the_way | join(', ') }}.
      Set docker_remove_conflicts to true, or change docker_source.
  when: __docker_in_the_way | length > 0 and not docker_remove_conflicts | bool

- name: Use Docker's own repository
  when: __docker_source == 'vendor'
  block:
    - name: Install the certificates for HTTPS
      provision_packages:
        names: [ca-certificates]
      when: docker_repository_url is match('https:') or docker_key_url is match('https:')

    - name: Add Docker's repository
      apt_source:
        name: docker
        url: "{{ docker_repository_url }}"
        suite: "{{ provision_host.codename }}"
        components: [stable]
        key_url: "{{ docker_key_url }}"

- name: Remove the other engine's packages, but not its images
  ansible.builtin.apt:
    name: "{{ __docker_in_the_way }}"
    state: absent
  when: __docker_in_the_way | length > 0

- name: Install Docker's packages
  provision_packages:
    names: "{{ __docker_vendor_packages if __docker_source == 'vendor' else __docker_platform.packages }}"
