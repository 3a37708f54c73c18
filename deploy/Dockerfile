# The image with all of Debian's fence agents. Build it from the repository's root:
#
#   docker build -f deploy/Dockerfile --build-arg VERSION=0.1.0 -t node-orchestrator:0.1.0-agents .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH VERSION
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags="-s -w -X main.version=$VERSION" -o /orchestrator ./cmd/orchestrator

FROM debian:bookworm-slim
# Debian only recommends some of the libraries and programs that the agents need.
RUN apt-get update && apt-get install -y --install-recommends ca-certificates fence-agents ipmitool && rm -rf /var/lib/apt/lists/* \
	&& install -d -o 65532 -g 65532 /var/lib/node-orchestrator
COPY --from=build /orchestrator /usr/local/bin/orchestrator
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/orchestrator"]
