# Read by scripts/package, in a folder where it has put the files.
name: deadbolt
arch: ${DEB_ARCH}
version: ${DEB_VERSION}
version_schema: none
section: admin
priority: optional
maintainer: The deadbolt project <deadbolt@example.invalid>
description: |-
  sandbox for the shell commands of coding agents
  Confines a command and all that it starts to the project's files and to
  approved hosts, hides credentials, and explains each denial.
suggests:
  - bubblewrap
contents:
  - src: files/deadbolt
    dst: /usr/bin/deadbolt
  # Not in /etc/apparmor.d: AppArmor 3 would fail on it at each boot.
  - src: packaging/apparmor
    dst: /usr/share/deadbolt/apparmor
  - src: deadbolt.1.gz
    dst: /usr/share/man/man1/deadbolt.1.gz
  - src: files/completions/deadbolt.bash
    dst: /usr/share/bash-completion/completions/deadbolt
  - src: files/completions/_deadbolt
    dst: /usr/share/zsh/vendor-completions/_deadbolt
  - src: files/completions/deadbolt.fish
    dst: /usr/share/fish/vendor_completions.d/deadbolt.fish
  - src: files/LICENSE
    dst: /usr/share/doc/deadbolt/copyright
  - src: files/THIRD-PARTY
    dst: /usr/share/doc/deadbolt/THIRD-PARTY
  - src: manual
    dst: /usr/share/doc/deadbolt
    type: tree
scripts:
  postinstall: packaging/postinst
  preremove: packaging/prerm
