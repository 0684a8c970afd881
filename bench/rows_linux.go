package main

func rows() []row {
	ms, withCPU := []string{"ms"}, []string{"ms", "ms of CPU"}
	return []row{
		{name: "day", title: "200 commands of an agent's", units: []string{"ms", "failed"}, needs: []string{"bash", "curl", "go", "node", "npm"},
			rounds: 7, peerRounds: 1, prepare: dayRow},
		{name: "start", title: "start to exit of true", units: ms, needs: []string{"bwrap"},
			rounds: 300, peerRounds: 15, warmUp: true, prepare: startRow},
		{name: "agent", title: "an agent's command, with permissions and a shell", units: ms, needs: []string{"bwrap", "bash"},
			rounds: 150, warmUp: true, prepare: agentRow},
		{name: "failure", title: "a failed command, for whose hints all 4 MiB of source are searched", units: ms,
			rounds: 100, warmUp: true, prepare: failureRow},
		{name: "memory", title: "an idle sandbox's own processes", units: []string{"MiB RSS", "MiB PSS"},
			rounds: 5, peerRounds: 3, prepare: memoryRow},
		{name: "tunnel", title: "2 GiB through a tunnel", units: ms,
			rounds: 7, peerRounds: 2, prepare: tunnelRow},
		{name: "download", title: "2 GiB by curl from a sendfile server", units: ms, needs: []string{"curl"},
			rounds: 7, peerRounds: 2, prepare: downloadRow},
		{name: "connections", title: "new connections, one at a time", units: []string{"a second"},
			rounds: 7, peerRounds: 2, prepare: connectionsRow},
		{name: "tar", title: "tar x of Go's source tree", units: withCPU, needs: []string{"go", "tar"},
			rounds: 7, peerRounds: 3, prepare: tarRow},
		{name: "checkout", title: "git checkout of Go's source tree", units: withCPU, needs: []string{"go"},
			rounds: 5, prepare: checkoutRow},
		{name: "switch", title: "git switch there and back, with 10 tracked protected files", units: withCPU,
			rounds: 30, warmUp: true, prepare: switchRow},
		{name: "npm", title: "offline npm ci of 200 packages, 8,000 files", units: withCPU, needs: []string{"npm"},
			rounds: 5, warmUp: true, prepare: npmRow},
		{name: "build", title: "go build with an empty cache", units: withCPU, needs: []string{"go"},
			rounds: 3, prepare: buildRow},
		{name: "rm", title: "rm -rf of Go's source tree", units: withCPU, needs: []string{"go", "tar"},
			rounds: 7, peerRounds: 3, prepare: removeRow},
		{name: "calls", title: "one change to a file of 2 KiB", units: []string{"µs an unlink", "µs an overwrite"},
			rounds: 9, prepare: callsRow},
		{name: "peak", title: "the larger of deadbolt's processes during rm -rf", units: []string{"MiB RSS"},
			rounds: 1, prepare: peakRow},
		// Last, since writing its files out disturbs what follows.
		{name: "large", title: "start to exit with 300,000 files and 500 nested repositories", units: ms,
			rounds: 150, peerRounds: 2, warmUp: true, prepare: largeRow},
	}
}
