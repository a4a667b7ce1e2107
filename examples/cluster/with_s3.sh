#!/usr/bin/env bash
# Runs a command beside a fresh SeaweedFS that has the bucket "bucket", with AWS_* set to reach it.
# Both get a network that is only loopback, and every process ends with the command. Needs Linux, weed, ip and curl.
set -euo pipefail

if [ $$ != 1 ]; then
	[ "$(id -u)" = 0 ] || as_root=--map-root-user
	folder=$(mktemp -d)
	port=$((10000 + $$ % 2000 * 4)) # weed names sockets in /tmp after its ports
	sockets=()
	for p in $(seq $port $((port + 3))); do sockets+=("/tmp/seaweedfs-*-$p.sock" "/tmp/seaweedfs-*-$((p + 10000)).sock"); done
	trap 'rm -rf "$folder" ${sockets[*]}' EXIT
	unshare ${as_root:-} --net --pid --fork --kill-child --mount-proc bash "$0" "$folder" $port "$@"
	exit
fi

folder=$1 port=$2
shift 2
ip link set lo up
ip addr add 127.0.0.2/8 dev lo # without a second address, Slurm resolves none

unset "${!AWS_@}"
export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=testtest AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true
export AWS_ENDPOINT_URL=http://127.0.0.1:$port AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
export no_proxy=127.0.0.1 NO_PROXY=127.0.0.1

TMPDIR=$folder weed server -dir="$folder" -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3 -s3.port.iceberg=0 \
	-s3.port="$port" -master.port=$((port + 1)) -volume.port=$((port + 2)) -filer.port=$((port + 3)) \
	-master.volumeSizeLimitMB=1024 -volume.max=64 >"$folder/log" 2>&1 &
curl --silent --show-error --fail --output /dev/null --retry 90 --retry-delay 1 --retry-all-errors --request PUT \
	--aws-sigv4 "aws:amz:$AWS_REGION:s3" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
	--header "x-amz-content-sha256: UNSIGNED-PAYLOAD" "$AWS_ENDPOINT_URL/bucket" 2>>"$folder/log" || { tail "$folder/log"; exit 1; }
"$@"
