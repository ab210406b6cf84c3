#!/bin/sh
# Builds release archives and their checksums into dist/.
#
#   [VERSION=v1.2.3] [DIST=folder] deploy/dist.sh [OS/ARCH...]
set -eu
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo dev)}
dist=${DIST:-dist}
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$dist"
cp LICENSE "$stage"

for target; do
	os=${target%/*} arch=${target#*/}
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath \
		-ldflags "-s -w -X github.com/argocd-winnow/winnow/internal/cli.stamp=$version" \
		-o "$stage/winnow" ./cmd/winnow
	archive=$dist/winnow_${version}_${os}_$arch.tar.gz
	tar -czf "$archive" -C "$stage" winnow LICENSE
	echo "$archive"
done

# macOS has shasum only.
sum="shasum -a 256"
if command -v sha256sum >/dev/null; then
	sum=sha256sum
fi
cd "$dist"
$sum "winnow_${version}"_*.tar.gz >"winnow_${version}_checksums.txt"
