# For scripts/release, which stages the files and defines the macros in capitals.
%global __provides_exclude_from ^/usr/lib/infiniband_exporter/
%global __requires_exclude ^lib(mnl|isal|cbor)[.]
%global _build_id_links none
%global _binary_payload w6.xzdio
# The files are already stripped and compressed.
%global __os_install_post %{nil}

Name: infiniband_exporter
Version: %{VERSION_NUMBER}
Release: %{RELEASE_NUMBER}
Summary: Prometheus exporter for InfiniBand and RoCE fabrics
License: Apache-2.0
Requires(post): shadow-utils

%description
Reads the counters of an InfiniBand fabric and of a host's RDMA adapters, and says what is wrong and where.

%install
cp -a %{STAGE}/. %{buildroot}

%post -f %{PACKAGING}/after-install

%preun -f %{PACKAGING}/before-remove

%files
%config(noreplace) /etc/sysconfig/infiniband_exporter
%dir /etc/infiniband_exporter
%config(noreplace) /etc/infiniband_exporter/config.yml
/usr/bin/infiniband_exporter*
/usr/lib/infiniband_exporter
/usr/lib/systemd/system/*
/usr/lib/sysusers.d/*
/usr/lib/udev/rules.d/*
/usr/share/bash-completion/completions/*
/usr/share/doc/infiniband-exporter
/usr/share/man/man1/*
