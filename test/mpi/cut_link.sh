#!/usr/bin/env bash
# Run in new network and UTS namespaces. Makes a second pair, joins the two by a veth link, runs a
# command as one rank in each, and cuts the link once it has saved some steps in run/checkpoint.
set -euo pipefail

hostname near
unshare --net --uts sleep 600 &
far=$!
trap 'kill $far' EXIT
until grep -qsx sleep "/proc/$far/comm"; do sleep 0.01; done # By then it is in its namespaces.
in_far=(nsenter --target "$far" --net --uts)

ip link add wire type veth peer name wire netns "$far"
set_up() {
  local address=$1
  shift
  "$@" ip address add "$address/24" dev wire
  "$@" ip link set wire up
  "$@" ip link set lo up
}
set_up 192.0.2.1
set_up 192.0.2.2 "${in_far[@]}"
"${in_far[@]}" hostname far

# It stands in for ssh, whose first argument is the host.
printf '#!/bin/sh\nshift\nexec %s sh -c "$*"\n' "${in_far[*]}" >agent
chmod +x agent

# Open MPI 5.0.7 fails if the host that it runs on is given by its address.
# shellcheck disable=SC2016 # The rank's own shell expands them.
mpirun --allow-run-as-root --bind-to none --stdin none --host near,192.0.2.2 \
  --mca plm_rsh_agent "$PWD/agent" --mca pml ob1 --mca btl self,tcp --mca rtc ^hwloc \
  --mca btl_tcp_if_include wire --mca oob_tcp_if_include wire -x PATH -x NCCL_SOCKET_IFNAME=wire \
  -x NCCL_IB_DISABLE=1 sh -c 'echo $$ >"pid$OMPI_COMM_WORLD_RANK"; exec "$@"' rank "$@" &
launcher=$!
until compgen -G 'run/checkpoint/step[1-9]*.safetensors' >/dev/null; do
  kill -0 $launcher
  sleep 0.05
done
ip link set wire down

is_alive() { grep -qs 'State:.[^Z]' "/proc/$1/status"; }
for ((tenths = 0; tenths < 400; ++tenths)); do
  is_alive "$(<pid0)" || is_alive "$(<pid1)" || break
  sleep 0.1
done
((tenths == 400)) || echo "no rank is left"
ip link set wire up # mpirun itself waits for its daemon over there, for as long as TCP does.
wait $launcher
