#!/usr/bin/env bash
# Runs the example on a real Slurm and S3, kills and reruns a task, and compares with one run.
# It runs under with_s3.sh, as root, with tproc on PATH.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
pipeline=$here/pipeline.yaml
work=$(mktemp -d)
trap 'status=$?; [ $status = 0 ] || tail "$work"/*.log "$work"/slurm-*.out; rm -rf "$work"' EXIT
chmod 755 "$work" # munged insists
cd "$work"

await() {
	for _ in $(seq 600); do
		if "$@"; then return; fi
		sleep 0.2
	done
	echo "gave up waiting for: $*" >&2
	return 1
}
node_is_idle() { sinfo --noheader --format=%T 2>/dev/null | grep -qx idle; }
queue_is_empty() { [ -z "$(squeue --noheader)" ]; }

start_slurm() {
	local host
	host=$(hostname -s)
	export SLURM_CONF=$work/slurm.conf CPUS=1
	mkdir state spool
	printf '%s\n' ClusterName=tproc "SlurmctldHost=$host(127.0.0.1)" SlurmUser=root "AuthInfo=socket=$work/munge.sock" \
		CommunicationParameters=NoCtldInAddrAny,NoInAddrAny ProctrackType=proctrack/linuxproc TaskPlugin=task/none \
		"StateSaveLocation=$work/state" "SlurmdSpoolDir=$work/spool" "SlurmctldPidFile=$work/ctld.pid" "SlurmdPidFile=$work/d.pid" \
		SelectType=select/cons_tres SelectTypeParameters=CR_CPU MailProg=/bin/true \
		"NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc)" "PartitionName=p Nodes=ALL Default=YES" >"$SLURM_CONF"
	mungekey --create --keyfile="$work/key"
	munged --key-file="$work/key" --socket="$work/munge.sock" --pid-file="$work/munge.pid" \
		--log-file="$work/munge.log" --seed-file="$work/seed"
	slurmctld -L "$work/ctld.log"
	slurmd -L "$work/d.log"
	await node_is_idle
}

# Puts in stalling/ a tproc whose shard 1/4 stops once it has written a megabyte.
make_stalling_tproc() {
	mkdir stalling
	cat >stalling/tproc <<-SCRIPT
		#!/usr/bin/env bash
		[[ "\$*" == *"--shard 1/4"* ]] || exec "$(command -v tproc)" "\$@"
		nice -n 19 "$(command -v tproc)" "\$@" &
		until { read -r _; read -r _ written; } </proc/\$!/io && ((written > 1000000)); do :; done
		kill -STOP \$!
		touch "$work/stalled"
		sleep 600
	SCRIPT
	chmod +x stalling/tproc
}

start_slurm
head -c $((2000 * 224 * 224 * 3)) /dev/urandom >pixels.raw
tproc convert pixels.raw --dtype uint8 --shape 2000,224,224,3 -o images.npy --quiet
tproc run "$pipeline" -i images.npy -o one/images.npy --quiet

echo "Slurm, one tensor, a task killed while it writes"
make_stalling_tproc
read -r array finish < <(PATH=$work/stalling:$PATH "$here/slurm.sh" 4 "$pipeline" -i images.npy -o slurm/images.npy)
await test -e stalled
scancel --signal=KILL "${array}_1"
await queue_is_empty
grep "shard 1 of 4 is not done" "slurm-$finish.out"
test ! -e slurm/images.npy
TASKS=1 "$here/slurm.sh" 4 "$pipeline" -i images.npy -o slurm/images.npy >/dev/null
await queue_is_empty
diff --recursive one slurm

echo "GNU parallel"
"$here/parallel.sh" 3 "$pipeline" -i images.npy -o parallel/images.npy --quiet
diff --recursive one parallel

echo "Slurm, many objects"
tproc convert images.npy --slice '[:600]' --split 100 -o 's3://bucket/in/{index}.npy' --quiet
read -r array finish < <("$here/slurm.sh" 4 "$pipeline" -i s3://bucket/in/ -o s3://bucket/out/)
await queue_is_empty
grep "6 files" "slurm-$finish.out"
tproc run "$pipeline" -i s3://bucket/in/ -o expected/ --quiet
tproc convert s3://bucket/out/ -o fetched/ --quiet
diff --recursive expected fetched
tproc run "$pipeline" -i s3://bucket/in/ -o s3://bucket/out/ --resume 2>&1 | grep "skipped 6"
echo ok
