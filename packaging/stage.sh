# shellcheck shell=bash disable=SC2154,SC2034
# What every kind of package starts from. Source it after scripts/common.sh.
umask 022
version=$(sed -nE 's/^project\(infiniband_exporter VERSION ([0-9.]+).*/\1/p' "$root/CMakeLists.txt")
# It rises with each commit, so that dnf and apt upgrade between two packages of one version too.
release=$(TZ=UTC git -C "$root" log -1 --date=format-local:%Y%m%d%H%M%S --format=%cd 2>/dev/null) || release=1
licenses=usr/share/doc/infiniband-exporter/licenses
dist=${DIST:-$root/dist}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$dist"

# stage BUILD TREE DEBIAN-ROOT PACKAGE...: installs a build, with the licences of the packages that are part of it.
stage() {
  local package
  DESTDIR=$2 cmake --install "$1" --prefix /usr --strip >/dev/null
  install -Dm644 "$root/systemd/infiniband_exporter.sysconfig" "$2/etc/sysconfig/infiniband_exporter"
  install -Dm644 "$root/packaging/config.yml" "$2/etc/infiniband_exporter/config.yml"
  install -Dm644 "$cache/civetweb/LICENSE.md" "$2/$licenses/civetweb"
  for package in node-mithril libjs-marked libjs-chart.js; do
    install -m644 "$cache/page-libraries/usr/share/doc/$package/copyright" "$2/$licenses/${package#*-}"
  done
  for package in "${@:4}"; do install -m644 "$3/usr/share/doc/$package/copyright" "$2/$licenses/$package"; done
  gzip -9n "$2/usr/share/man/man1/infiniband_exporter.1"
}

# make_deb TREE ARCHITECTURE VERSION DEPENDS
make_deb() {
  install -Dm755 "$root/packaging/after-install" "$1/DEBIAN/postinst"
  install -m755 "$root/packaging/before-remove" "$1/DEBIAN/prerm"
  printf '%s\n' /etc/sysconfig/infiniband_exporter /etc/infiniband_exporter/config.yml >"$1/DEBIAN/conffiles"
  cat >"$1/DEBIAN/control" <<END
Package: infiniband-exporter
Version: $3
Architecture: $2
Maintainer: The infiniband_exporter maintainers
Section: net
Priority: optional
Depends: passwd, $4
Recommends: ibverbs-providers
Suggests: infiniband-diags
Description: Prometheus exporter for InfiniBand and RoCE fabrics
 Reads the counters of an InfiniBand fabric and of a host's RDMA adapters,
 and says what is wrong and where.
END
  dpkg-deb --root-owner-group -Zxz --build "$1" "$dist" >/dev/null
  rm -r "$1/DEBIAN"
}
