ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=debian:bookworm-slim

# The compiler runs natively and cross-compiles, which is far quicker than emulating it.
FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/argocd-winnow/winnow/internal/cli.stamp=$VERSION" \
    -o /winnow ./cmd/winnow

FROM $BASE_IMAGE
# connect-proxy takes ssh through a SOCKS5 proxy. ssh refuses a uid with no passwd entry.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates connect-proxy git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /nonexistent winnow \
    && install -d -o winnow -g winnow /var/cache/winnow
COPY --from=build /winnow /usr/local/bin/winnow
COPY LICENSE /usr/share/doc/winnow/LICENSE
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
EXPOSE 8090 8091
# tini reaps the helpers that a killed git leaves behind.
ENTRYPOINT ["tini", "--", "winnow"]
CMD ["serve"]
