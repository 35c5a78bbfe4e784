version: 2
project_name: cordon

before:
  hooks:
    - packaging/generate v{{ .Version }}

builds:
  - main: ./cmd/cordon
    env: [CGO_ENABLED=0]
    targets:
      - linux_amd64_v1
      - linux_arm64_v8.0
      - darwin_amd64_v1
      - darwin_arm64_v8.0
    flags:
      # A supervisor knows an init from another system by the version that this stamps.
      - -buildvcs=true
      # It would have a snapshot miss all that other builds have cached.
      - -trimpath={{ not .IsSnapshot }}
    ldflags: ["-s -w -X main.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    name_template: cordon_{{ .Version }}_{{ .Os }}_{{ .Arch }}
    wrap_in_directory: true
    builds_info: &plain
      owner: root
      group: root
      mtime: "{{ .CommitDate }}"
    files:
      - {src: README.md, info: *plain}
      - {src: SECURITY.md, info: *plain}
      - {src: CONTRIBUTING.md, info: *plain}
      - {src: "docs/*", info: *plain}
      - {src: packaging/apparmor/cordon, info: *plain}
      - {src: packaging/kubernetes/namespace.yaml, info: *plain}
      - {src: packaging/generated/cordon.1, dst: cordon.1, info: *plain}
      - {src: "packaging/generated/completions/*", dst: completions, info: *plain}

nfpms:
  - formats: [deb, rpm]
    file_name_template: cordon_{{ .Version }}_{{ .Os }}_{{ .Arch }}
    homepage: https://github.com/cordon/cordon
    maintainer: The Cordon project
    section: devel
    description: |-
      sandbox for coding agents and their commands
      Cordon runs an agent, or its commands, so that they can change only the
      workspace, read none of your secrets, and reach only the hosts you name.
    suggests: [bubblewrap]
    mtime: "{{ .CommitDate }}"
    umask: 0o022
    rpm:
      buildhost: localhost
    scripts:
      postinstall: packaging/postinstall
      preremove: packaging/preremove
    contents:
      # postinstall links it into /etc/apparmor.d, where the parser there can read it.
      - {src: packaging/apparmor/cordon, dst: /usr/share/cordon/apparmor/cordon}
      - {src: packaging/generated/cordon.1.gz, dst: /usr/share/man/man1/cordon.1.gz}
      - {src: packaging/generated/completions/cordon.bash, dst: /usr/share/bash-completion/completions/cordon}
      - {src: packaging/generated/completions/cordon.fish, dst: /usr/share/fish/vendor_completions.d/cordon.fish}
      - {src: packaging/generated/completions/_cordon, dst: /usr/share/zsh/vendor-completions/_cordon, packager: deb}
      - {src: packaging/generated/completions/_cordon, dst: /usr/share/zsh/site-functions/_cordon, packager: rpm}
      - {src: packaging/kubernetes/namespace.yaml, dst: /usr/share/cordon/namespace.yaml}
      - {src: CONTRIBUTING.md, dst: /usr/share/doc/cordon/CONTRIBUTING.md}
      - {src: README.md, dst: /usr/share/doc/cordon/README.md}
      - {src: SECURITY.md, dst: /usr/share/doc/cordon/SECURITY.md}
      - {src: "docs/*", dst: /usr/share/doc/cordon/docs/}
      # rpm removes only the folders that a package lists.
      - {dst: /usr/share/cordon, type: dir, packager: rpm}
      - {dst: /usr/share/cordon/apparmor, type: dir, packager: rpm}
      - {dst: /usr/share/doc/cordon, type: dir, packager: rpm}
      - {dst: /usr/share/doc/cordon/docs, type: dir, packager: rpm}

checksum:
  name_template: checksums.txt

release:
  github: {owner: cordon, name: cordon}
  draft: true
  prerelease: auto
