//go:build linux

package seccomp

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// run interprets the program. The BPF machine loads words as big-endian.
func run(t *testing.T, p Program, arch, call uint32, args [6]uint64) Action {
	t.Helper()
	code, _ := bpf.Disassemble(p)
	vm, err := bpf.NewVM(code)
	if err != nil {
		t.Fatal(err)
	}
	data := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, call), arch)
	data = append(data, make([]byte, 8)...)
	for _, arg := range args {
		data = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(data, uint32(arg)), uint32(arg>>32))
	}
	result, err := vm.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return Action(result)
}

func firstMatch(rules []Rule, call uint32, args [6]uint64) Action {
	for _, r := range rules {
		holds := r.Call == uintptr(call)
		for _, c := range r.When {
			arg := args[c.Arg]
			if c.High {
				arg >>= 32
			}
			holds = holds && (uint32(arg)&c.Mask == c.Value) != c.Negate
		}
		if holds {
			return r.Action
		}
	}
	return Allow
}

func TestProgramAgreesWithItsTable(t *testing.T) {
	arch, _ := auditArch()
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{0, 1, 5, 40, 400} {
		rules := make([]Rule, size)
		for i := range rules {
			rules[i] = Rule{Call: uintptr(random.IntN(60)), Action: Errno(unix.Errno(i + 1))}
			for range random.IntN(3) {
				arg, value := random.IntN(6), random.Uint32N(4)
				conds := []Cond{Equal(arg, value), NotEqual(arg, value), AnyBit(arg, value), Masked(arg, 2, value&2)}
				cond := conds[random.IntN(len(conds))]
				cond.High = random.IntN(4) == 0
				rules[i].When = append(rules[i].When, cond)
			}
		}
		program, err := Compile(rules)
		if err != nil {
			t.Fatal(err)
		}
		for range 300 {
			var args [6]uint64
			for i := range args {
				args[i] = random.Uint64N(4)<<32 | random.Uint64N(4)
			}
			call := random.Uint32N(64)
			if got, want := run(t, program, arch, call, args), firstMatch(rules, call, args); got != want {
				t.Fatalf("%d rules, call %d %v: got %#x, want %#x", size, call, args, got, want)
			}
		}
	}
}

func TestForeignAndUnknownCalls(t *testing.T) {
	arch, _ := auditArch()
	program, err := Compile(nil)
	if err != nil {
		t.Fatal(err)
	}
	if got := run(t, program, unix.AUDIT_ARCH_I386, 1, [6]uint64{}); got != kill {
		t.Errorf("i386 call: got %#x", got)
	}
	const x32 = 0x40000000
	for _, call := range []uint32{newestCall + 1, x32 | 1} {
		if got := run(t, program, arch, call, [6]uint64{}); got != Errno(unix.ENOSYS) {
			t.Errorf("call %#x: got %#x", call, got)
		}
	}
}
