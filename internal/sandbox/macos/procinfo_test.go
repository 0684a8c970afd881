//go:build darwin || linux

package macos

import (
	"slices"
	"testing"
)

func TestParseArguments(t *testing.T) {
	for block, want := range map[string][2][]string{
		"\x03\x00\x00\x00/bin/a\x00\x00\x00a\x00\x00b c\x00X=1\x00\x00":   {{"a", "", "b c"}, {"X=1"}},
		"\x03\x00\x00\x00/bin/a\x00postgres: idle\x00\x00\x00\x00X=1\x00": {{"postgres: idle"}, {"", "X=1"}},
		"\xff\xff\xff\xff/bin/a": {},
		"":                       {},
	} {
		if args, env := parseArguments([]byte(block)); !slices.Equal(args, want[0]) || !slices.Equal(env, want[1]) {
			t.Errorf("%q gives %q and %q", block, args, env)
		}
	}
}

func TestParseSockets(t *testing.T) {
	if got := parseSocketDescriptors([]byte{3, 0, 0, 0, 1, 0, 0, 0, 4, 1, 0, 0, 2, 0, 0, 0}); !slices.Equal(got, []int{260}) {
		t.Errorf("the sockets are %v", got)
	}
	info := make([]byte, socketInfoSize)
	if _, isTCP := parseSocket(info); isTCP {
		t.Error("a socket of another kind counts")
	}
	info[256], info[268], info[269], info[344] = 2, 0x1f, 0x90, 1
	if got, isTCP := parseSocket(info); !isTCP || got != (tcpSocket{local: 8080, listening: true}) {
		t.Errorf("got %+v", got)
	}
}

func TestParseFootprint(t *testing.T) {
	usage := make([]byte, resourceUsageSize)
	usage[64], usage[74] = 1, 1 // the resident size comes first
	if got := parseFootprint(usage); got != 1<<16 || parseFootprint(nil) != 0 {
		t.Errorf("got %d", got)
	}
}
